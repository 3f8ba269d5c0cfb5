"""The guarded transitions. A dispatch or an implementation changes its state only through these."""

from datetime import datetime

from os_sdlc.ledger import bindings, dispatches, events, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Implementation, ImplementationState, Outcome, Source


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


def finish_if_active(
    tx: Transaction,
    implementation: Implementation,
    state: ImplementationState,
    source: Source,
    now: datetime,
) -> bool:
    """Store the final state and log it. Return False, changing nothing, if another came first."""
    if not implementations.finish_if_active(tx, implementation.id, state, now):
        return False
    events.append(tx, implementation, "finished", source, now, state)
    return True


def reopen_unless_complete(
    tx: Transaction,
    implementation: Implementation,
    how: str,
    source: Source,
    now: datetime,
    node: str | None = None,
) -> bool:
    """Make it active and log how, and at which node. Return False if it is complete."""
    if not implementations.reopen_unless_complete(tx, implementation.id):
        return False
    events.append(tx, implementation, "resumed", source, now, how, to_node=node)
    return True
