"""Sleep is not charged: when this machine has slept, its deadlines move by as much.

A clock that is set forward can't be told from sleep. And the clocks don't say when a sleep came,
so a turn that ended late, just before a sleep and with no command in between, can count as in time.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from os_sdlc.errors import Problem
from os_sdlc.ledger import clocks, dispatches, events
from os_sdlc.ledger.clocks import Clock
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Activity, Dispatch, EventKind, Source
from os_sdlc.system import clock
from os_sdlc.system.clock import SLEEP_SECONDS, Reading
from os_sdlc.text import duration

_MOST_CLOCKS = 32


def allow_for_sleep(ledger: Ledger, now: datetime) -> None:
    """Call it after taking `now`, and before comparing that with a deadline.

    While the clock has not jumped, it only reads.
    """
    while True:
        with ledger.reading() as tx:
            known = clocks.here(tx)
            reading = clock.read()  # second, or another's newer reading would seem a step back
            stored = known.get(reading.boot)
            missed = _missed(tx, stored, now)
        steady = stored and abs(reading.lead_seconds - stored.lead_seconds) <= SLEEP_SECONDS
        if steady and not missed:
            return
        read_at = ledger.now()  # the sleep may have come since `now` was taken
        try:
            with ledger.transaction() as tx:
                tx.lock_ledger()
                if clocks.here(tx) != known:
                    continue  # another process woke first
                if stored and stored.woke_at:
                    _allow(tx, _missed(tx, stored, now), stored.slept_seconds, stored.woke_at)
                if not steady:
                    _note(tx, known, reading, read_at)
        except Problem:
            # A ledger that can't be written can still be shown, unless sleep would be charged.
            if missed or (stored and reading.sleep_since(stored.reading) and _is_busy(ledger)):
                raise
        return


def last_woke_at(tx: Transaction) -> datetime | None:
    return max((each.woke_at for each in clocks.here(tx).values() if each.woke_at), default=None)


def moves_deadlines(tx: Transaction) -> bool:
    """Not on a shared ledger: what is late would depend on whether another machine had looked."""
    return not tx.location.shared


def _is_busy(ledger: Ledger) -> bool:
    with ledger.reading() as tx:
        return bool(dispatches.pending(tx))


def _note(tx: Transaction, known: Mapping[str, Clock], reading: Reading, now: datetime) -> None:
    """Store a clock that is new, was set back, or has slept."""
    others = [each for each in known.values() if each.boot != reading.boot]
    if not (stored := known.get(reading.boot)):
        clocks.save(tx, Clock(*reading, now))
        for old in sorted(others, key=lambda each: each.read_at, reverse=True)[_MOST_CLOCKS:]:
            clocks.forget(tx, old)
    elif not (growth := reading.sleep_since(stored.reading)):
        clocks.save(tx, Clock(*reading, now))
    else:
        slept = min(growth, (now - stored.read_at).total_seconds())
        clocks.save(tx, Clock(*reading, now, now, slept))
        for other in others:  # or a container would report the same sleep again
            clocks.save(tx, other._replace(lead_seconds=other.lead_seconds + growth))
        if moves_deadlines(tx):
            _allow(tx, dispatches.pending(tx), slept, now)


def _missed(tx: Transaction, stored: Clock | None, now: datetime) -> list[Dispatch]:
    """Those whose deadline was set by a `now` from before the last sleep, and stored after it."""
    if not (stored and stored.woke_at and moves_deadlines(tx)):
        return []
    late = dispatches.past_deadline(tx, now)
    return [each for each in late if _owed(tx, each, stored.slept_seconds, stored.woke_at)]


def _owed(tx: Transaction, dispatch: Dispatch, slept: float, woke_at: datetime) -> timedelta:
    # Leaving a queue sets the deadline anew, and a limit resets by the wall clock.
    if dispatch.activity == Activity.QUEUED:
        return timedelta()
    owed = min(timedelta(seconds=slept), woke_at - events.deadline_set_at(tx, dispatch))
    return owed if owed.total_seconds() > SLEEP_SECONDS else timedelta()


def _allow(tx: Transaction, running: Iterable[Dispatch], slept: float, woke_at: datetime) -> None:
    for dispatch in running:
        if dispatch.deadline_at and (owed := _owed(tx, dispatch, slept, woke_at)):
            reserved = dispatch.reserved_until and dispatch.reserved_until + owed
            moved = dispatch._replace(
                deadline_at=dispatch.deadline_at + owed, reserved_until=reserved
            )
            dispatches.save_if_pending(tx, moved)
            detail = f"for {duration(owed.total_seconds())}, which is added to its deadline"
            events.append(tx, dispatch, EventKind.SLEPT, Source.REAPER, woke_at, detail)
