"""The one way in which commands open the ledger, so that none can forget to sweep."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from os_sdlc.cli.output import warn
from os_sdlc.errors import LedgerReadOnly
from os_sdlc.ledger.connection import Ledger, connect
from os_sdlc.ledger.location import locate
from os_sdlc.workflow.submissions import Submission
from os_sdlc.workflow.sweep import sweep


@contextmanager
def opened(
    db: str | None,
    *,
    create: bool = False,
    only_reads: bool = False,
    recovered: Callable[[list[Submission]], None] = lambda submissions: None,
) -> Iterator[tuple[Ledger, datetime]]:
    """`recovered` is told which saved handoffs settled their dispatches in the sweep."""
    with connect(locate(db), create=create) as ledger:
        now = ledger.now()
        try:
            recovered(sweep(ledger, now))
        except LedgerReadOnly:
            if not only_reads:
                raise
            warn(
                "warning: the ledger is read-only from here, so what has ended may show as running"
            )
        if ledger.location.has_entries("starting"):
            from os_sdlc.worktrees.making import clear_abandoned

            clear_abandoned(ledger)
        yield ledger, now
