"""`start --backlog`: all of a file's tasks, or none."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from os_sdlc.api.context import Context
from os_sdlc.api.maps import load_map
from os_sdlc.api.replies import Backlog, SkippedItem
from os_sdlc.api.start import Planner, StartOptions, following_its_worktree, pause_unless_a_persons
from os_sdlc.backlog import read
from os_sdlc.backlog.entries import (
    MAX_BYTES,
    MOST_SKIPPED_LISTED,
    BacklogMistakes,
    Listing,
    Skipped,
    cases_of,
    former_keys,
)
from os_sdlc.backlog.links import check_links, recognise, settle_blockers
from os_sdlc.backlog.task_files import read_folder
from os_sdlc.errors import Problem, WrongUsage
from os_sdlc.ledger.connection import connect, is_made
from os_sdlc.ledger.tasks import remember_key_scope, reserve_ids, texts_of
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.mapfile.template import Template
from os_sdlc.model import Map
from os_sdlc.model.starting import Entry, NewTask
from os_sdlc.system.inputs import check_size, read_bytes
from os_sdlc.workflow.scheduling import enqueue
from os_sdlc.workflow.workspace.preparation import is_preparation

_MOST_WARNINGS = 50


class BacklogMaps:
    """Each map is loaded once, and filled in once for each set of values."""

    def __init__(
        self, context: Context, planner: Planner, options: StartOptions, mistakes: Mistakes
    ) -> None:
        self._context = context
        self._planner = planner
        self._options = options
        self._mistakes = mistakes
        self._templates: dict[str | None, Template] = {}

    def of_each(self, entries: Sequence[Entry]) -> dict[str, Map]:
        """The map to freeze for each key, unless that task has a mistake."""
        alike: dict[object, list[Entry]] = {}
        for each in entries:
            alike.setdefault((each.map, *each.vars.items()), []).append(each)
        found: dict[str, Map] = {}
        for group in alike.values():
            if map := self._filled(group):
                map = self._planner.map_to_freeze(map, made_later=True)
                found |= {each.key: map for each in group}
        self._require_that_each_var_is_used(entries)
        return found

    def _filled(self, group: Sequence[Entry]) -> Map | None:
        first, field = group[0], "map"
        try:
            template, field = self._template(first.map), "set"
            shared = self._options.vars.items()
            defaults = {name: value for name, value in shared if name in template.vars}
            return template.fill({**defaults, **first.vars})
        except Problem as problem:
            if not (first.map or (first.vars and field == "set")):
                raise  # the flags are at fault, and not the file
            for each in group:
                self._mistakes.add(each.line_of(field), problem.message, problem.remedy)
            return None

    def _template(self, written: str | None) -> Template:
        if written not in self._templates:
            wanted = self._beside_the_backlog(written) if written else self._planner.map_name
            self._templates[written] = load_map(self._context, wanted, {}, self._planner.settings)
        return self._templates[written]

    def _beside_the_backlog(self, written: str) -> str:
        """A path is looked for beside the file first. A map's name is left as it is."""
        path = os.path.join(os.path.dirname(self._mistakes.path), written)
        is_a_path = "/" in written or written.endswith((".yaml", ".yml", ".json"))
        beside = is_a_path and os.path.dirname(self._mistakes.path) and os.path.isfile(path)
        return os.path.abspath(path) if beside else written

    def _require_that_each_var_is_used(self, entries: Sequence[Entry]) -> None:
        """`--set` goes to the maps that have that var, and at least one must."""
        templates = list(self._templates.values())
        if templates and all(each.map in self._templates for each in entries):
            used = {name for each in templates for name in each.vars}
            templates[0].with_vars(dict.fromkeys(self._options.vars.keys() - used, ""))


def start_backlog(
    context: Context, backlog: str | bytes, options: StartOptions, dry_run: bool
) -> Backlog:
    """`backlog` is the path of a file or a folder, or what stdin held."""
    source = backlog if isinstance(backlog, bytes) else context.path(backlog)
    path = "stdin" if isinstance(source, bytes) else source
    return _start_all(context, path, partial(_read, source), options, dry_run)


def start_issues(
    context: Context,
    issues: Sequence[Mapping[str, Any]],
    refused: Mapping[int, str],
    options: StartOptions,
    dry_run: bool,
) -> Backlog:
    """Issues as `gh` lists them in JSON. An issue's number stands in for its line.

    `refused` says, by number, why some of them are skipped. Those still block others.
    """
    fill = partial(read.read_issues, issues, refused)
    # A cycle is in other people's text, which the person may not be able to correct.
    return _start_all(context, "issues", fill, options, dry_run, skips_cycles=True)


def _read(source: str | bytes, listing: Listing) -> None:
    try:
        if isinstance(source, bytes):
            check_size(len(source), MAX_BYTES, "backlog")
            read.read(source, listing)
        elif os.path.isdir(source):
            read_folder(source, listing)
        else:
            read.read(read_bytes(source, MAX_BYTES, "backlog"), listing)
    except (MemoryError, RecursionError):  # one record or row can hold millions of values
        message = f"a record in the backlog {listing.mistakes.path} is over the limit of memory"
        raise Problem("too_large", message, "remove the fields that are not needed") from None


def _start_all(
    context: Context,
    path: str,
    fill: Callable[[Listing], None],
    options: StartOptions,
    dry_run: bool,
    *,
    skips_cycles: bool = False,
) -> Backlog:
    for flag, value in (("--key", options.key), ("--branch", options.branch)):
        if value is not None:
            raise WrongUsage(f"{flag} is for one task, so it can't be used with --backlog.")
    given, options = options, following_its_worktree(context, options)
    planner, mistakes = Planner(context, options), BacklogMistakes(path)
    fill(listing := Listing(mistakes, lambda: planner.tracker))
    entries = [_with_defaults(each, given) for each in read.with_keys(listing.entries, mistakes)]
    # An `after` in the file stands in for --after, but not for the task whose worktree this is.
    for owner in options.after[len(given.after) :]:
        entries = [
            each._replace(after=[*(each.after or ()), (owner, each.line)]) for each in entries
        ]
    listing.entries = entries
    stored, texts = _look_up(context, planner, listing, options)
    recognise(listing, texts)
    entries = settle_blockers(listing, stored, skips_cycles=skips_cycles)
    maps = BacklogMaps(context, planner, options, mistakes).of_each(entries)
    check_links(entries, stored, mistakes)
    mistakes.raise_any()
    _warn(context, mistakes)
    new: dict[str, int] = {}
    if entries and not dry_run:
        stored, new = _store(context, planner, entries, maps)
    skipped = sorted(listing.skipped, key=lambda each: each.line)[:MOST_SKIPPED_LISTED]
    return {
        "implementations": [
            {
                "implementation_id": stored.get(each.key) or new.get(each.key),
                "key": each.key,
                "created": each.key not in stored,
                "task": each.text,
            }
            for each in entries
        ],
        "skipped": list(map(_skipped_item, skipped)),
        "skipped_counts": dict(listing.counts.most_common()),
        "dry_run": dry_run,
    }


def _skipped_item(skipped: Skipped) -> SkippedItem:
    item: SkippedItem = {"line": skipped.line, "task": skipped.title, "reason": skipped.reason}
    return {**item, "file": skipped.file} if skipped.file else item


def _warn(context: Context, mistakes: Mistakes) -> None:
    for each in sorted(mistakes.warnings)[:_MOST_WARNINGS]:
        context.observer.warn(f"{each.file}:{each.line}: {each.message}; {each.remedy}")
    if (more := len(mistakes.warnings) - _MOST_WARNINGS) > 0:
        context.observer.warn(f"{mistakes.path}: and {more:,} more warnings")


def _with_defaults(entry: Entry, options: StartOptions) -> Entry:
    if entry.after is None and options.after:
        after = [(name, entry.line) for name in options.after if name != entry.key]
        entry = entry._replace(after=after)
    # Another tool's priority only orders its own records. One in our own form replaces the flag.
    if options.priority and (entry.priority is None or "priority" not in entry.lines):
        entry = entry._replace(priority=options.priority + (entry.priority or 0))
    return entry


def _names_in(entries: Sequence[Entry]) -> set[str]:
    after = {name for each in entries for name, _ in each.after or ()}
    return after.union(each.key for each in entries)


def _look_up(
    context: Context, planner: Planner, listing: Listing, options: StartOptions
) -> tuple[dict[str, int], dict[str, str]]:
    """The ids and keys that the ledger knows, and its texts for the listing's keys.

    This makes no ledger, and doesn't sweep.
    """
    if not is_made(context.location):
        return {}, {}
    entries = listing.entries
    own = {key for each in entries for key in (each.key, each.alias, *former_keys(each)) if key}
    blockers = {key for each in entries for one in each.blockers for key in (one.key, one.part_of)}
    names = _names_in(entries).union(own, *map(cases_of, blockers), listing.left_open.values())
    with connect(context.location) as ledger, ledger.reading() as tx:
        # A flag's mistake is said once, and not for each task.
        outside = set(options.after) - {each.key for each in entries}
        enqueue.ids_named(tx, planner.key_scope, sorted(outside))
        stored = enqueue.look_up(tx, planner.key_scope, names - {""})
        ids = {key: stored[key] for key in own if key in stored}
        texts = texts_of(tx, ids.values())
    return stored, {key: texts[id] for key, id in ids.items()}


def _store(
    context: Context, planner: Planner, entries: Sequence[Entry], maps: Mapping[str, Map]
) -> tuple[dict[str, int], dict[str, int]]:
    """The ids of the names that the ledger knew, and of the new tasks."""
    with context.opened(create=True) as (ledger, now), ledger.transaction() as tx:
        tx.lock_ledger()  # and look again: someone may be starting the same backlog
        stored = enqueue.look_up(tx, planner.key_scope, _names_in(entries))
        fresh = [each for each in entries if each.key not in stored]
        reserved = reserve_ids(tx, len(fresh))
        new = dict(zip((each.key for each in fresh), reserved, strict=True))
        ids = stored | new
        tasks = [_new_task(planner, each, maps[each.key], ids) for each in fresh]
        caller = context.caller(tx, "start")
        enqueue.start_later(tx, tasks, planner.key_scope, caller.source, now)
        pause_unless_a_persons(tx, caller, reserved, now)
        remember_key_scope(planner.place.directory, planner.key_scope)
    if (sharing := sum(not each.place.worktree for each in tasks)) > 1:
        advice = "--worktree keeps tasks apart"
        context.observer.warn(f"{sharing:,} tasks work in {planner.place.directory}; {advice}")
    return stored, new


def _new_task(planner: Planner, entry: Entry, map: Map, ids: Mapping[str, int]) -> NewTask:
    after = sorted({ids[name] for name, _ in entry.after or ()})
    priority = entry.priority or 0
    task = NewTask(ids[entry.key], entry.text, map, planner.place, entry.key, priority, after)
    prepares = is_preparation(map.nodes[map.start].kind)
    return planner.with_planned_worktree(task) if prepares else task
