"""`report`, and starting a follow-up that it lists."""

import os
from collections.abc import Collection
from functools import cache

from os_sdlc.api.context import Context
from os_sdlc.api.maps import template_of
from os_sdlc.api.replies import Started, standing
from os_sdlc.api.requests import StartOptions
from os_sdlc.api.start import start
from os_sdlc.errors import Problem, refuse_together
from os_sdlc.ledger import families, follow_ups, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Map, Task
from os_sdlc.model.rows import Report
from os_sdlc.system.checkouts import is_checkout
from os_sdlc.system.periods import start_of
from os_sdlc.views import report as reports
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.landing.reverted import notice_reverts

_USUAL_PERIOD = "24h"


def report(context: Context, since: str | None, *, sizes: bool = True) -> Report:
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
        return reports.report(ledger, beginning, None, settings_of, directory, now)


def report_of_a_run(context: Context, ledger: Ledger, ids: Collection[int]) -> Report:
    now, settings_of = ledger.now(), cache(context.settings)
    return reports.report(ledger, context.now, ids, settings_of, context.directory, now)


def start_follow_up(context: Context, id: int, text: str | None, given: StartOptions) -> Started:
    """As the task that noticed it was started, but for what is `given`. `text` rewords it."""
    refuse_together(follow_up=id, key=given.key)
    with context.opened() as (ledger, _), ledger.reading() as tx:
        follow_up = follow_ups.get(tx, id)
        if earlier := follow_ups.started_as(tx, follow_up):
            return {**standing(tasks.get(tx, earlier)), "created": False, "shares_with": []}
        source = tasks.get(tx, follow_up.task_id)
        top = [source, *families.ancestors(tx, source)][-1]
        if not given.directory:
            require_here(tx, top)
        map, prepare = _map_of(tx, source), maps.of(tx, top).prepare
    options = _on_the_same_map(context, given, map, top)._replace(
        key=follow_up.key, directory=given.directory or _home_of(context, top)
    )
    if top.worktree and given.worktree is not False:
        options = options._replace(
            worktree=True,
            base=given.base or top.base or top.start_ref,
            prepare=prepare if given.prepare is None and not given.map else given.prepare,
        )
    elif given.worktree is None:
        options = options._replace(worktree=False)
    return start(context, follow_up.text if text is None else text, None, options)


def _map_of(tx: Transaction, task: Task) -> Map:
    """A child that does its parent's whole task follows only a part of the way."""
    for parent in families.ancestors(tx, task):
        if parent.text != task.text:
            break
        task = parent
    return maps.of(tx, task)


def _on_the_same_map(context: Context, given: StartOptions, frozen: Map, top: Task) -> StartOptions:
    """The map is read afresh, since a frozen one may begin where its task was resumed."""
    name = given.map or frozen.source or frozen.name
    try:
        declared = template_of(context, name, context.settings(top.repository)).vars
    except Problem as problem:
        if not given.map:
            problem.remedy += "; or give the follow-up another map, with --map"
        raise
    kept = {name: value for name, value in frozen.vars.items() if name in declared}
    return given._replace(map=name, vars={**kept, **given.vars})


def _home_of(context: Context, task: Task) -> str:
    """Where it was started: for one with a worktree, the same folder of the main checkout."""
    if not task.branch:
        return task.directory
    repository = task.repository or context.home
    checkout = repository if is_checkout(repository) else context.checkout
    folder = os.path.join(checkout, os.path.relpath(task.directory, task.worktree))
    return folder if os.path.isdir(folder) else checkout
