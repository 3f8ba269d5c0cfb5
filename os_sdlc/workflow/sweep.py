"""What every entry point does before its own work. It replaces a daemon."""

from collections.abc import Set
from datetime import datetime

from os_sdlc.ledger import bindings
from os_sdlc.ledger.connection import Ledger
from os_sdlc.workflow import unstored
from os_sdlc.workflow.reaper import reap
from os_sdlc.workflow.submissions import Submission

# How often commands that wait look at the ledger.
TICK_SECONDS = 0.5


def sweep(ledger: Ledger, now: datetime) -> list[Submission]:
    """Store saved handoffs, reconcile and reap. Return the handoffs that settled a dispatch."""
    if not (paths := unstored.find(ledger.location)):
        _reconcile_and_reap(ledger, now)
        return []
    from os_sdlc.workflow.saved_handoffs import SavedHandoffs

    # Each is stored as it would have been when it was saved: before its deadline, or after.
    saved = SavedHandoffs(ledger, paths, now)
    saved.store(saved.in_time)
    _reconcile_and_reap(ledger, now, saved.owed)
    saved.store(saved.late)
    return saved.settled


def _reconcile_and_reap(ledger: Ledger, now: datetime, spared: Set[int] = frozenset()) -> None:
    with ledger.reading() as tx:
        watched = bindings.watched_here(tx)
    if watched:
        from os_sdlc.workflow.reconciler import reconcile

        spared = spared | reconcile(ledger, watched, now)
    reap(ledger, now, spared)


def swept(ledger: Ledger) -> datetime:
    """Begin an operation: take its one `now`, and sweep."""
    now = ledger.now()
    sweep(ledger, now)
    return now
