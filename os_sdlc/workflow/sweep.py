"""What every entry point does before its own work: reconcile, then reap. It replaces a daemon."""

from datetime import datetime

from os_sdlc.ledger import bindings
from os_sdlc.ledger.connection import Ledger
from os_sdlc.workflow.reaper import reap

# How often commands that wait look at the ledger.
TICK_SECONDS = 0.5


def sweep(ledger: Ledger, now: datetime) -> None:
    with ledger.reading() as tx:
        watched = bindings.watched_here(tx)
    spared: set[int] = set()
    if watched:
        from os_sdlc.workflow.reconciler import reconcile

        spared = reconcile(ledger, watched, now)
    reap(ledger, now, spared)


def swept(ledger: Ledger) -> datetime:
    """Begin an operation: take its one `now`, and sweep."""
    now = ledger.now()
    sweep(ledger, now)
    return now
