"""What an agent hands in: by a call of `subagent-stop`, or in its final message."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import bindings, dispatches, events, handoffs, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Cause, Dispatch, EventKind, Outcome, Reason, Source, failure
from os_sdlc.text import MAX_TEXT_BYTES, one_line
from os_sdlc.workflow.engine import callers
from os_sdlc.workflow.engine.refusals import task_list_error
from os_sdlc.workflow.engine.settle import UNSETTLED, Receipt, hand_in, outcome_of, settle
from os_sdlc.workflow.handoffs.late import keep_final_message, keep_late, late_handoff
from os_sdlc.workflow.handoffs.verdict_line import split_verdict_line


class Submission(NamedTuple):
    dispatch_id: int
    verdict: str | None
    content: str
    caller: dict[str, str]  # the variables that say which agent it came from
    whole: bool = True  # false if its pipe fell silent: it is kept, and settles nothing


def caller_in(environment: Mapping[str, str]) -> dict[str, str]:
    names = callers.identifying_variables()
    return {name: environment[name] for name in names if name in environment}


def submit(tx: Transaction, submission: Submission, now: datetime) -> Receipt:
    dispatch = dispatches.lock(tx, submission.dispatch_id)
    content = tx.as_stored(submission.content)
    if refusal := callers.identify(tx, submission.caller).refusal_to_work_on(dispatch):
        if content.strip():  # not as a late handoff, which a person would be offered to accept
            detail = "refused: it came from an agent of another step"
            events.append(
                tx, dispatch, EventKind.CONTENT_KEPT, Source.AGENT, now, detail, content=content
            )
        return Receipt(False, refusal)
    if submission.whole:
        return hand_in(tx, dispatch, submission.verdict, content, now)
    keep_late(tx, dispatch, content, None, Source.AGENT, now)
    return Receipt(False)


def handoff_in(tx: Transaction, dispatch: Dispatch, message: str) -> Outcome | None:
    """The outcome that a final message declares with its last line."""
    # If its stop was refused, the agent has not seen its gate's result, so ignore its verdict.
    if len(message) > MAX_TEXT_BYTES or bindings.get(tx, dispatch.id).refused:
        return None
    found = split_verdict_line(maps.node_of(tx, dispatch), message)
    if not found or task_list_error(tx, dispatch, *found):
        return None
    return outcome_of(found[1], tx.as_stored(found[0]))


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
    if not error and (trouble := task_list_error(tx, dispatch, *kept)):
        detail = one_line(f"the handoff was refused, since {trouble.message}", 1000)
    settle(
        tx, dispatch, failure(Reason.STOPPED_WITHOUT_SETTLEMENT, detail, cause=cause), source, now
    )
