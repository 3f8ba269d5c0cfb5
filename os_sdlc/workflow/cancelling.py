"""Stopping an implementation, and its open dispatches."""

from datetime import datetime

from os_sdlc.ledger import dispatches, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    Implementation,
    ImplementationState,
    Reason,
    failure,
)
from os_sdlc.workflow.callers import Caller
from os_sdlc.workflow.transition import end_if_pending, finish_if_active


def cancel(tx: Transaction, caller: Caller, implementation_id: int, now: datetime) -> bool:
    """Return False if it had finished already."""
    implementation = implementations.get(tx, implementation_id, lock=True)
    caller.may_steer(implementation_id, "cancel")
    cancel_open_dispatches(
        tx, caller, implementation, f"{caller.title} cancelled the implementation", now
    )
    return finish_if_active(tx, implementation, ImplementationState.CANCELLED, caller.source, now)


def cancel_open_dispatches(
    tx: Transaction, caller: Caller, implementation: Implementation, why: str, now: datetime
) -> None:
    for dispatch in dispatches.open_in(tx, implementation):
        end_if_pending(tx, dispatch, failure(Reason.CANCELLED, why), caller.source, now)
