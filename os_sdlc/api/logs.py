"""`logs`."""

from collections.abc import Generator
from contextlib import suppress

from os_sdlc.api.context import Context
from os_sdlc.errors import LedgerReadOnly
from os_sdlc.model import ImplementationState
from os_sdlc.model.log_rows import Logs
from os_sdlc.views.logs.position import restored
from os_sdlc.views.logs.reading import Reading
from os_sdlc.workflow.sweep import TICK_SECONDS as TICK_SECONDS
from os_sdlc.workflow.sweep import sweep


def pages(
    context: Context,
    implementation_id: int,
    *,
    raw: bool = False,
    after: str | None = None,
    following: bool = False,
) -> Generator[Logs, None, None]:
    """Pages of bounded size: all there are now, or if `following`, until the task has ended.

    It never sleeps. After a page with no `more`, the follower waits before it asks again.
    """
    position = restored(after)
    with context.opened(only_reads=True) as (ledger, now):
        while True:
            reading = Reading(
                ledger, implementation_id, position, now, raw=raw, following=following
            )
            page = reading.read()
            yield page
            if page["more"]:
                continue
            if not (following and page["implementation_state"] == ImplementationState.ACTIVE):
                return
            now = ledger.now()
            with suppress(LedgerReadOnly):  # opening it has warned of that
                sweep(ledger, now)


def logs(context: Context, implementation_id: int, raw: bool, after: str | None) -> Logs:
    read = list(pages(context, implementation_id, raw=raw, after=after))
    return {**read[-1], "entries": [entry for page in read for entry in page["entries"]]}
