"""Stopping an implementation, and its open dispatches."""

from collections.abc import Iterable
from datetime import datetime

from os_sdlc.ledger import dispatches, events, families, implementations, loose_ends
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Implementation, ImplementationState, Reason, Source, failure
from os_sdlc.workflow.callers import Caller
from os_sdlc.workflow.transition import end_if_pending, finish_if_active


def cancel(tx: Transaction, caller: Caller, implementation_id: int, now: datetime) -> bool:
    """Cancel it and its descendants. Return False if all had finished already."""
    task = implementations.get(tx, implementation_id, lock=True)
    caller.may_steer(implementation_id, "cancel")
    if task.state == ImplementationState.FAILED and loose_ends.drop(tx, task.id):
        events.append(tx, task, "given_up", caller.source, now)
    why = f"{caller.title} cancelled the implementation"
    changed = _cancel(tx, implementation_id, why, caller.source, now)
    why = f"{caller.title} cancelled implementation {implementation_id}, which it is part of"
    return cancel_descendants(tx, implementation_id, why, caller.source, now) or changed


def cancel_descendants(tx: Transaction, id: int, why: str, source: Source, now: datetime) -> bool:
    return cancel_each(tx, families.children_ids(tx, [id]), why, source, now)


def cancel_each(
    tx: Transaction, ids: Iterable[int], why: str, source: Source, now: datetime
) -> bool:
    """Cancel these and their descendants. Return False if all had finished already."""
    changed = False
    generation = sorted(ids)
    while generation:  # once a parent is locked and cancelled, it can start no more
        changed |= sum(_cancel(tx, id, why, source, now) for id in generation) > 0
        generation = families.children_ids(tx, generation)
    return changed


def _cancel(tx: Transaction, id: int, why: str, source: Source, now: datetime) -> bool:
    implementation = implementations.get(tx, id, lock=True)
    cancel_open_dispatches(tx, Caller(source), implementation, why, now)
    return finish_if_active(tx, implementation, ImplementationState.CANCELLED, source, now)


def cancel_open_dispatches(
    tx: Transaction, caller: Caller, implementation: Implementation, why: str, now: datetime
) -> None:
    for dispatch in dispatches.open_in(tx, implementation):
        end_if_pending(tx, dispatch, failure(Reason.CANCELLED, why), caller.source, now)
