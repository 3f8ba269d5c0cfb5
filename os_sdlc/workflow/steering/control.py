"""Cancelling, pausing and extending. In a pause, what is handed out goes on, and no more is."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, events, families, pauses, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    MAX_MINUTES,
    Dispatch,
    EventKind,
    Reason,
    Source,
    Task,
    TaskState,
    failure,
)
from os_sdlc.text import timestamp
from os_sdlc.workflow.engine.callers import Caller
from os_sdlc.workflow.engine.refusals import already_settled
from os_sdlc.workflow.engine.transitions import end_if_pending, finish_if_active

_WITH_ALL = "with the whole ledger"


def cancel(tx: Transaction, caller: Caller, task_id: int, now: datetime) -> bool:
    """Cancel it and its descendants. Return False if all had finished already."""
    task = tasks.get(tx, task_id, lock=True)
    caller.may_steer(task_id, "cancel")
    if task.state == TaskState.FAILED and tasks.clear_needs_attention(tx, task.id):
        events.append(tx, task, EventKind.GIVEN_UP, caller.source, now)
    why = f"{caller.title} cancelled the task"
    changed = _cancel(tx, task_id, why, caller.source, now)
    why = f"{caller.title} cancelled task {task_id}, which it is part of"
    return cancel_descendants(tx, task_id, why, caller.source, now) or changed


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
    task = tasks.get(tx, id, lock=True)
    cancel_open_dispatches(tx, Caller(source), task, why, now)
    return finish_if_active(tx, task, TaskState.CANCELLED, source, now)


def cancel_open_dispatches(
    tx: Transaction, caller: Caller, task: Task, why: str, now: datetime
) -> None:
    for dispatch in dispatches.open_in(tx, task):
        end_if_pending(tx, dispatch, failure(Reason.CANCELLED, why), caller.source, now)


def pause(tx: Transaction, caller: Caller, ids: Sequence[int], now: datetime) -> bool:
    """Pause these, or with none the whole ledger. Return whether that changed anything."""
    _refuse_own_task(caller, ids, "pause")
    if ids:
        return _set_each(tx, caller, ids, now, paused=True)
    if changed := pauses.pause_ledger(tx, now):
        events.append_to_each(
            tx, _unpaused_ids(tx), EventKind.PAUSED, caller.source, now, _WITH_ALL
        )
    return changed


def unpause(tx: Transaction, caller: Caller, ids: Sequence[int], now: datetime) -> bool:
    """Lift these pauses, or with none every pause. Return whether that changed anything."""
    _refuse_own_task(caller, ids, "unpause")
    for id in () if caller.is_a_person else ids or pauses.paused_by_name(tx):
        require_a_person_to_set_going(tx, caller, tasks.get(tx, id), "unpause")
    if ids:
        return _set_each(tx, caller, ids, now, paused=False)
    if not pauses.unpause_ledger(tx):
        return _set_each(tx, caller, pauses.paused_by_name(tx), now, paused=False)
    active = [tasks.get(tx, each.id, lock=True) for each in tasks.active(tx)]
    for each in active:
        if each.paused_at:
            pauses.set_paused_at(tx, each.id, None)
    ids = [each.id for each in active]
    events.append_to_each(tx, ids, EventKind.UNPAUSED, caller.source, now, _WITH_ALL)
    return True


def require_a_person_to_set_going(tx: Transaction, caller: Caller, task: Task, verb: str) -> None:
    """What an agent or a step has started would run its check outside any sandbox.

    A task loses its pause when it is cancelled, so `resume` could lift that too. A child had none.
    """
    is_stopped = task.paused_at or not (task.active or task.parent_id)
    if is_stopped and not events.was_started_by_a_person(tx, task.id):
        caller.require_a_person(f"{verb} task {task.id}, which no person started")


def _refuse_own_task(caller: Caller, ids: Sequence[int], command: str) -> None:
    if caller.own:
        for id in ids or [caller.own.task_id]:  # with no ids, its own task is included
            caller.may_steer(id, command)


def _unpaused_ids(tx: Transaction) -> list[int]:
    return [each.id for each in tasks.active(tx) if not each.paused_at]


def _set_each(
    tx: Transaction, caller: Caller, ids: Sequence[int], now: datetime, *, paused: bool
) -> bool:
    locked = [tasks.get(tx, id, lock=True) for id in sorted(set(ids))]
    below = (id for id in families.descendants(tx, ids) if id not in ids)
    locked += [tasks.get(tx, id, lock=True) for id in below]
    changing = [each for each in locked if each.active and bool(each.paused_at) != paused]
    for each in changing:
        pauses.set_paused_at(tx, each.id, now if paused else None)
        kind = EventKind.PAUSED if paused else EventKind.UNPAUSED
        events.append(tx, each, kind, caller.source, now)
    return bool(changing)


def extend(
    tx: Transaction, caller: Caller, dispatch_id: int, minutes: float, now: datetime
) -> Dispatch:
    dispatch = dispatches.lock(tx, dispatch_id)
    caller.may_steer(dispatch.task_id, "extend")
    if not dispatch.pending:
        raise already_settled(tx, dispatch, "it is too late to extend it")
    if not (dispatch.deadline_at and dispatch.allowed_seconds):
        message = f"dispatch {dispatch_id} has no deadline"
        raise Problem("no_deadline", message, "leave it: it waits for as long as it takes")
    if not 0 < minutes <= MAX_MINUTES or dispatch.allowed_seconds / 60 > 10 * MAX_MINUTES:
        message = f"can't extend a deadline by {minutes:g} minutes"
        raise Problem(
            "bad_minutes", message, f"give a number above 0, up to {MAX_MINUTES} (a year)"
        )
    deadline = dispatch.deadline_at + timedelta(minutes=minutes)
    # The allowance grows too, or a claim, which restarts the clock, would undo this.
    allowed = dispatch.allowed_seconds + minutes * 60
    dispatch = dispatch._replace(deadline_at=deadline, allowed_seconds=allowed)
    dispatches.save_if_pending(tx, dispatch)
    events.append(tx, dispatch, EventKind.EXTENDED, caller.source, now, f"to {timestamp(deadline)}")
    return dispatch
