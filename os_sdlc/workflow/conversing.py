"""What to say to an agent that the runner converses with, in place of what hooks would say."""

from datetime import datetime

from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Source
from os_sdlc.workflow import telling
from os_sdlc.workflow.hooks import endings, stop_guard


def notes(dispatch_id: int, tx: Transaction, now: datetime) -> str:
    return telling.undelivered(tx, dispatches.get(tx, dispatch_id), Source.RUNNER, now)


def before_the_end(
    dispatch_id: int, last_words: str, after_a_refusal: str, tx: Transaction, now: datetime
) -> tuple[str, bool]:
    """What to prompt it with, if anything; and whether a gate of its own still runs."""
    dispatch = dispatches.lock(tx, dispatch_id)
    if not dispatch.pending:
        return "", False
    open_gates = stop_guard.gates_of_dispatch(tx, dispatch_id)
    news = (after_a_refusal, notes(dispatch_id, tx, now), stop_guard.refuse(tx, open_gates))
    if (prompt := "\n\n".join(filter(None, news))) or open_gates:
        return prompt, bool(open_gates)
    return endings.reminder(tx, dispatch, last_words, None, Source.RUNNER, now) or "", False
