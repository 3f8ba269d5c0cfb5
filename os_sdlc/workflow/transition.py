"""The one guarded transition. Every way that a dispatch can end comes through here."""

from datetime import datetime

from os_sdlc.ledger import bindings, dispatches, events
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Outcome, Source


def end_if_pending(
    tx: Transaction, dispatch: Dispatch, outcome: Outcome, source: Source, now: datetime
) -> bool:
    """Store the outcome and log it. Return False, changing nothing, if another came first."""
    if not dispatches.settle_if_pending(tx, dispatch.id, outcome, source, now):
        return False
    bindings.stop_watching(tx, dispatch.id)
    detail = ": ".join(filter(None, (outcome.reason, outcome.detail)))
    events.append(tx, dispatch, "settled", source, now, detail, verdict=outcome.verdict)
    return True
