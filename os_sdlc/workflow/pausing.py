"""Pausing: what is handed out goes on, and the scheduler hands out no more."""

from collections.abc import Sequence
from datetime import datetime

from os_sdlc.ledger import events, families, implementations, pauses
from os_sdlc.ledger.connection import Transaction
from os_sdlc.workflow.callers import Caller

_WITH_ALL = "with the whole ledger"


def pause(tx: Transaction, caller: Caller, ids: Sequence[int], now: datetime) -> bool:
    """Pause these, or with none the whole ledger. Return whether that changed anything."""
    _require_a_person(caller, ids, "pause")
    if ids:
        return _set_each(tx, caller, ids, now, paused=True)
    if changed := pauses.pause_ledger(tx, now):
        events.append_to_each(tx, _unnamed(tx), "paused", caller.source, now, _WITH_ALL)
    return changed


def unpause(tx: Transaction, caller: Caller, ids: Sequence[int], now: datetime) -> bool:
    """Lift these pauses, or with none every pause. Return whether that changed anything."""
    _require_a_person(caller, ids, "unpause")
    if ids:
        return _set_each(tx, caller, ids, now, paused=False)
    if not pauses.unpause_ledger(tx):
        return _set_each(tx, caller, pauses.paused_by_name(tx), now, paused=False)
    active = [implementations.get(tx, each.id, lock=True) for each in implementations.active(tx)]
    for each in active:
        if each.paused_at:
            pauses.set_paused_at(tx, each.id, None)
    ids = [each.id for each in active]
    events.append_to_each(tx, ids, "unpaused", caller.source, now, _WITH_ALL)
    return True


def _require_a_person(caller: Caller, ids: Sequence[int], command: str) -> None:
    if caller.own:
        for id in ids or [caller.own.implementation_id]:  # with no ids, its own task is included
            caller.may_steer(id, command)


def _unnamed(tx: Transaction) -> list[int]:
    return [each.id for each in implementations.active(tx) if not each.paused_at]


def _set_each(
    tx: Transaction, caller: Caller, ids: Sequence[int], now: datetime, *, paused: bool
) -> bool:
    locked = [implementations.get(tx, id, lock=True) for id in sorted(set(ids))]
    below = (id for id in families.descendants(tx, ids) if id not in ids)
    locked += [implementations.get(tx, id, lock=True) for id in below]
    changing = [each for each in locked if each.active and bool(each.paused_at) != paused]
    for each in changing:
        pauses.set_paused_at(tx, each.id, now if paused else None)
        events.append(tx, each, "paused" if paused else "unpaused", caller.source, now)
    return bool(changing)
