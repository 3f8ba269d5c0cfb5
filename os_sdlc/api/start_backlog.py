"""`start --backlog`: all of a file's tasks, or none."""

import os
from collections.abc import Mapping, Sequence

from os_sdlc.api.backlog_maps import BacklogMaps
from os_sdlc.api.context import Context
from os_sdlc.api.planning import Planner
from os_sdlc.api.replies import Backlog
from os_sdlc.api.requests import StartOptions
from os_sdlc.backlog import reading
from os_sdlc.backlog.entries import MAX_BYTES, BacklogMistakes, Entry
from os_sdlc.backlog.links import check_links
from os_sdlc.errors import WrongUsage
from os_sdlc.ledger import implementations, keys
from os_sdlc.ledger.connection import connect, is_made
from os_sdlc.mapfile.mistakes import Mistakes
from os_sdlc.model import Map
from os_sdlc.model.starting import NewTask
from os_sdlc.system.inputs import check_size, read_bytes
from os_sdlc.workflow import callers, queueing
from os_sdlc.workflow.kinds.preparation import is_preparation


def start_backlog(
    context: Context, backlog: str | bytes, options: StartOptions, dry_run: bool
) -> Backlog:
    """`backlog` is a file's path, or what stdin held."""
    for flag, value in (("--key", options.key), ("--branch", options.branch)):
        if value is not None:
            raise WrongUsage(f"{flag} is for one task, so it can't be used with --backlog.")
    planner = Planner(context, options)
    data, mistakes = _bytes_of(context, backlog)
    entries = [_with_defaults(each, options) for each in reading.read(data, mistakes)]
    maps = BacklogMaps(context, planner, options, mistakes).of_each(entries)
    stored = _look_up(context, planner, entries, options)
    check_links(entries, stored, mistakes)
    mistakes.raise_any()
    for warning in sorted(mistakes.warnings):
        context.observer.warn(f"{warning.file}:{warning.line}: {warning.message}; {warning.remedy}")
    new: dict[str, int] = {}
    if entries and not dry_run:
        stored, new = _store(context, planner, entries, maps)
    return {
        "implementations": [
            {
                "implementation_id": stored.get(each.key) or new.get(each.key),
                "key": each.key,
                "created": each.key not in stored,
                "task": each.task,
            }
            for each in entries
        ],
        "dry_run": dry_run,
    }


def _bytes_of(context: Context, backlog: str | bytes) -> tuple[bytes, Mistakes]:
    if isinstance(backlog, bytes):
        check_size(len(backlog), MAX_BYTES, "backlog")
        return backlog, BacklogMistakes("stdin")
    path = context.path(backlog)
    return read_bytes(path, MAX_BYTES, "backlog"), BacklogMistakes(path)


def _with_defaults(entry: Entry, options: StartOptions) -> Entry:
    if entry.after is None and options.after:
        after = [(name, entry.line) for name in options.after if name != entry.key]
        entry = entry._replace(after=after)
    if entry.priority is None and options.priority:
        entry = entry._replace(priority=options.priority)
    return entry


def _names_in(entries: Sequence[Entry]) -> set[str]:
    after = {name for each in entries for name, _ in each.after or ()}
    return after.union(each.key for each in entries)


def _look_up(
    context: Context, planner: Planner, entries: Sequence[Entry], options: StartOptions
) -> dict[str, int]:
    """The ids and keys that the ledger knows. This makes no ledger, and doesn't sweep."""
    if not is_made(context.location):
        return {}
    with connect(context.location) as ledger, ledger.reading() as tx:
        # A flag's mistake is said once, and not for each task.
        outside = set(options.after) - {each.key for each in entries}
        queueing.ids_named(tx, planner.key_scope, sorted(outside))
        return queueing.look_up(tx, planner.key_scope, _names_in(entries))


def _store(
    context: Context, planner: Planner, entries: Sequence[Entry], maps: Mapping[str, Map]
) -> tuple[dict[str, int], dict[str, int]]:
    """The ids of the names that the ledger knew, and of the new tasks."""
    with context.opened(create=True) as (ledger, now), ledger.transaction() as tx:
        tx.lock_ledger()  # and look again: someone may be starting the same backlog
        stored = queueing.look_up(tx, planner.key_scope, _names_in(entries))
        fresh = [each for each in entries if each.key not in stored]
        reserved = implementations.reserve_ids(tx, len(fresh))
        new = dict(zip((each.key for each in fresh), reserved, strict=True))
        ids = stored | new
        tasks = [_new_task(planner, each, maps[each.key], ids) for each in fresh]
        source = callers.identify_steering(tx, os.environ, "start").source
        queueing.start_later(tx, tasks, planner.key_scope, source, now)
        keys.remember_scope(planner.place.directory, planner.key_scope)
    if (sharing := sum(not each.place.worktree for each in tasks)) > 1:
        advice = "--worktree keeps tasks apart"
        context.observer.warn(f"{sharing:,} tasks work in {planner.place.directory}; {advice}")
    return stored, new


def _new_task(planner: Planner, entry: Entry, map: Map, ids: Mapping[str, int]) -> NewTask:
    after = sorted({ids[name] for name, _ in entry.after or ()})
    priority = entry.priority or 0
    task = NewTask(ids[entry.key], entry.task, map, planner.place, entry.key, priority, after)
    prepares = is_preparation(map.nodes[map.start].kind)
    return planner.with_planned_worktree(task) if prepares else task
