"""`stats`."""

from os_sdlc.api.context import Context
from os_sdlc.api.periods import start_of
from os_sdlc.errors import refuse_together
from os_sdlc.ledger import tallies
from os_sdlc.model.rows import Stats
from os_sdlc.text import time_or_none
from os_sdlc.views.stats import maps_of, with_submaps


def stats(context: Context, since: str | None, everything: bool, map_name: str | None) -> Stats:
    refuse_together(since=since, all=everything)
    since = "30d" if since is None else since
    start_of(since, context.now)  # a bad period is refused even where there is no ledger
    if not context.location.exists():
        return {"since": None, "maps": []}
    with context.opened(only_reads=True) as (ledger, now):
        start = None if everything else start_of(since, now)
        found = maps_of(tallies.settled_since(ledger, start))
    shown = found if map_name is None else with_submaps(found, map_name)
    return {"since": time_or_none(start), "maps": shown}
