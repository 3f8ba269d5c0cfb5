"""The one way in which commands open the ledger, so that none can forget to sweep."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from os_sdlc.cli.output import warn
from os_sdlc.errors import LedgerReadOnly
from os_sdlc.ledger.connection import Ledger, connect
from os_sdlc.ledger.location import locate
from os_sdlc.workflow.sweep import sweep


@contextmanager
def opened(
    db: str | None, *, create: bool = False, only_reads: bool = False
) -> Iterator[tuple[Ledger, datetime]]:
    with connect(locate(db), create=create) as ledger:
        now = ledger.now()
        try:
            sweep(ledger, now)
        except LedgerReadOnly:
            if not only_reads:
                raise
            warn(
                "warning: the ledger is read-only from here, so what has ended may show as running"
            )
        yield ledger, now
