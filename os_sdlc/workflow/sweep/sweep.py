"""What every entry point does before its own work. It replaces a daemon."""

from collections.abc import Set
from datetime import datetime

from os_sdlc.ledger import bindings, dispatches
from os_sdlc.ledger.connection import Ledger
from os_sdlc.workflow.engine.notifications import deliver_waiting_alerts
from os_sdlc.workflow.handoffs import spool
from os_sdlc.workflow.handoffs.spool import SavedHandoffs
from os_sdlc.workflow.handoffs.submit import Submission
from os_sdlc.workflow.sweep.deadlines import fail_stalled, reap
from os_sdlc.workflow.sweep.reconcile import reconcile
from os_sdlc.workflow.sweep.sleep import allow_for_sleep

# How often commands that wait look at the ledger.
TICK_SECONDS = 0.5


def sweep(
    ledger: Ledger, now: datetime, *, stalls: bool = True, for_dispatch: int | None = None
) -> list[Submission]:
    """Allow for sleep, store saved handoffs, reconcile and reap.

    Return the handoffs that settled a dispatch. A caller that brings word from an agent looks for
    no `stalls`: the host may not have written that word to the transcript yet.

    With `for_dispatch`, only a few transcripts are read, so that an agent's command is as quick
    among many agents. No stall is judged then, since its agent may have finished unread.
    """
    allow_for_sleep(ledger, now)
    if not (paths := spool.find(ledger.location)):
        _reconcile_and_reap(ledger, now, stalls, for_dispatch)
        return []
    # Each is stored as it would have been when it was saved: before its deadline, or after.
    saved = SavedHandoffs(ledger, paths, now)
    saved.store(saved.in_time)
    _reconcile_and_reap(ledger, now, stalls, None, saved.owed)
    saved.store(saved.late)
    return saved.settled


def _reconcile_and_reap(
    ledger: Ledger,
    now: datetime,
    stalls: bool,
    for_dispatch: int | None,
    spared: Set[int] = frozenset(),
) -> None:
    with ledger.reading() as tx:
        found = dispatches.sweep_flags(tx, now)
        if not found.watched_agents:
            watched = []
        elif for_dispatch and not found.late_dispatches:
            watched = bindings.watched_for(tx, for_dispatch)
        else:  # what is overdue may have ended in time, or be a parent whose children did
            watched = bindings.watched_here(tx)
        judges_stalls = found.idle_limits and stalls and not for_dispatch
        may_stall = dispatches.may_stall_here(tx) if judges_stalls else []
    if watched:
        spared = spared | reconcile(ledger, watched, now)
    if found.waiting_parents:
        _join(ledger, now)  # before the reaper too: children that ended in time did not overrun
    reaped = False
    if found.late_dispatches or found.supervised_dispatches or found.open_gates:
        reaped = reap(ledger, now, spared)
    if may_stall:
        fail_stalled(ledger, [each for each in may_stall if each.id not in spared], now)
    if found.waiting_parents and (reaped or may_stall):
        _join(ledger, now)


def _join(ledger: Ledger, now: datetime) -> None:
    from os_sdlc.workflow.children.join import join_all

    join_all(ledger, now)


def swept(ledger: Ledger, *, stalls: bool = True) -> datetime:
    """Begin an operation: take its one `now`, and sweep."""
    now = ledger.now()
    sweep(ledger, now, stalls=stalls)
    deliver_waiting_alerts(ledger, now)
    return now
