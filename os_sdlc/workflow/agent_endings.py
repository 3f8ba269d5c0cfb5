"""Settling for an agent that has ended: by its final message, or else as a failure."""

from datetime import datetime

from os_sdlc.ledger import bindings, handoffs, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import MAX_TEXT_BYTES, Cause, Dispatch, Outcome, Reason, Source, failure
from os_sdlc.text import one_line
from os_sdlc.workflow.late_handoffs import keep_final_message, late_handoff
from os_sdlc.workflow.settling import UNSETTLED, outcome_of, settle, trouble_with_list
from os_sdlc.workflow.verdict_line import split_verdict_line


def handoff_in(tx: Transaction, dispatch: Dispatch, message: str) -> Outcome | None:
    """The outcome that a final message declares with its last line."""
    # If its stop was refused, the agent has not seen its gate's result, so ignore its verdict.
    if len(message) > MAX_TEXT_BYTES or bindings.get(tx, dispatch.id).refused:
        return None
    found = split_verdict_line(maps.node_of(tx, dispatch), message)
    if not found or trouble_with_list(tx, dispatch, *found):
        return None
    return outcome_of(found[1], found[0])


def agent_ended(
    tx: Transaction,
    dispatch: Dispatch,
    message: str,
    error: str | None,
    source: Source,
    now: datetime,
    cause: Cause | None = None,
) -> None:
    """A locked dispatch's agent is known to have ended; `error` says how, if not by choice."""
    if dispatch.pending and (outcome := handoff_in(tx, dispatch, message)):
        settle(tx, dispatch, outcome, source, now)
        return
    keep_final_message(tx, dispatch, message, source, now)
    detail = f"{UNSETTLED}: {one_line(error)}" if error else UNSETTLED
    kept = late_handoff(maps.node_of(tx, dispatch), handoffs.get(tx, dispatch.id))
    if not error and (trouble := trouble_with_list(tx, dispatch, *kept)):
        detail = one_line(f"the handoff was refused, since {trouble.message}", 1000)
    settle(
        tx, dispatch, failure(Reason.STOPPED_WITHOUT_SETTLEMENT, detail, cause=cause), source, now
    )
