"""`report`, and the report with which a run ends."""

from collections.abc import Collection, Sequence
from functools import cache

from os_sdlc.api.context import Context
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model.rows import Report, Row
from os_sdlc.system.inputs import start_of
from os_sdlc.views import report as reports
from os_sdlc.workflow.landing.reverted import notice_reverts

_USUAL_PERIOD = "24h"


def report(
    context: Context, since: str | None, *, sizes: bool = True, board: Sequence[Row] = ()
) -> Report:
    period = _USUAL_PERIOD if since is None else since
    beginning = start_of(period, context.now)  # a bad period is refused even with no ledger
    if not context.location.exists():
        return reports.empty_report(beginning)
    with context.opened(only_reads=True) as (ledger, now):
        beginning = start_of(period, now)
        with ledger.reading() as tx:
            landed = tasks.matching(tx, tasks.Search("landed", since=beginning))
            landed += tasks.matching(tx, tasks.Search("reverted", since=beginning))
        notice_reverts(ledger, [each.id for each in landed], now)
        settings_of, directory = cache(context.settings), context.directory if sizes else None
        return reports.report(ledger, beginning, None, settings_of, directory, now, board)


def report_of_a_run(
    context: Context, ledger: Ledger, ids: Collection[int], cost_usd: float | None
) -> Report:
    now, settings_of = ledger.now(), cache(context.settings)
    found = reports.report(ledger, context.now, ids, settings_of, context.directory, now)
    return {**found, "cost_usd": cost_usd}  # the ledger also has what other runs spent
