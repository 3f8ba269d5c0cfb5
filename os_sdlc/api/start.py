"""`start`, and what its flags mean for a task: its map, and where it works."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.api.maps import load_map, template_of, usual_map
from os_sdlc.api.replies import Started, standing
from os_sdlc.backlog.entries import key_error
from os_sdlc.errors import Problem, WrongUsage, refuse_together
from os_sdlc.forges import project_of
from os_sdlc.ledger import dependencies, families, follow_ups, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction, connect, is_made, storable
from os_sdlc.ledger.folders import is_a_tasks_worktree
from os_sdlc.ledger.location import Location, main_checkout_of
from os_sdlc.model import Branch, Map, Task
from os_sdlc.model.starting import NewTask
from os_sdlc.system.checkouts import common_git_folder, is_checkout
from os_sdlc.system.git import Git
from os_sdlc.system.inputs import handed_in
from os_sdlc.system.locks import exclusively
from os_sdlc.text import one_line, quoted
from os_sdlc.workflow.engine.callers import Caller, require_here
from os_sdlc.workflow.kinds import kind_of, needs_worktree, remote_for_review
from os_sdlc.workflow.scheduling import enqueue
from os_sdlc.workflow.steering import control
from os_sdlc.workflow.workspace.preparation import is_preparation, with_preparation
from os_sdlc.worktrees import create
from os_sdlc.worktrees.create import Origin, origin_of
from os_sdlc.worktrees.furnish import note_included
from os_sdlc.worktrees.landing.history import tip_of
from os_sdlc.worktrees.registry import place_at
from os_sdlc.worktrees.remote import Remote

_PRIORITY_DIGITS = 18

_CHECKOUT_SECONDS = 3600  # how long to wait for another `start` that is making a worktree
_SHARERS_NAMED = 10


class StartOptions(NamedTuple):
    """For a backlog, these are each task's defaults. None leaves it to the settings."""

    map: str | None
    vars: Mapping[str, str]
    directory: str | None
    worktree: bool | None
    after: Sequence[str]  # ids or keys
    priority: int
    key: str | None
    base: str | None
    branch: str | None
    prepare: str | None


def existing_directory(given: str) -> str:
    if not os.path.isdir(given):
        raise Problem("no_directory", f"{given} is not a directory", f"mkdir -p {quoted(given)}")
    if storable(path := os.path.realpath(given)) != path:
        raise Problem(
            "no_directory", f"the path {path} is not UTF-8, so it can't be stored", "rename it"
        )
    return path


class Planner:
    """It only reads, so a start that it refuses leaves nothing behind."""

    def __init__(self, context: Context, options: StartOptions) -> None:
        if abs(options.priority) >= 10**_PRIORITY_DIGITS:
            raise WrongUsage(f"--priority takes a number of up to {_PRIORITY_DIGITS} digits.")
        for flag, name in (("--base", options.base), ("--branch", options.branch)):
            if name is not None and not name.strip():
                raise WrongUsage(f"{flag} is blank.")
        self.place = place_at(existing_directory(_directory_given(context, options)))
        repository = self.place.repository or context.home
        self.settings = context.settings(main_checkout_of(repository, self.place.directory))
        usual = usual_map(context, self.settings, self.place.repository)
        self.map_name = usual if options.map is None else options.map
        self._base = options.base or self.settings.base
        self._location: Location = context.location
        self._context, self._options = context, options
        self._origins: dict[str | None, Origin] = {}  # by their remotes

    def origin_for(self, map: Map) -> Origin:
        remote = remote_for_review(map) or self.settings.landing.push
        if remote not in self._origins:
            try:
                self._origins[remote] = origin = origin_of(self.place, self._base, remote)
                if origin.remote and not tip_of(
                    Git(origin.checkout), Branch(origin.start_ref, remote)
                ):
                    self.start_commit(origin)  # to learn now that there is no such branch
            except Problem as problem:
                if problem.code == "unknown_base" and self._base and not self._options.base:
                    problem.message += f", which is the base in {self.settings.sources.get('base')}"
                raise
        return self._origins[remote]

    def start_commit(self, origin: Origin) -> str:
        if not origin.remote:
            return create.commit_at(origin.checkout, origin.start_ref)
        git = Git.in_git_folder(common_git_folder(origin.checkout))
        return Remote(git, str(self.place.repository), origin.remote).fetch_base(origin.start_ref)

    @cached_property
    def tracker_remote(self) -> str:
        """The remote whose repository has this project's issues."""
        try:
            template = load_map(self._context, self.map_name, {}, self.settings)
            given = {name: it for name, it in self._options.vars.items() if name in template.vars}
            into = remote_for_review(template.fill(given))
        except Problem:  # a backlog's tasks may each have a map, or vars, of their own
            into = None
        return into or self.settings.landing.push or "origin"

    @cached_property
    def tracker(self) -> str | None:
        """That repository, as OWNER/NAME, if it is on a forge."""
        project = project_of(self.place.directory, self.tracker_remote)
        return str(project) if project else None

    @cached_property
    def key_scope(self) -> str:
        return tasks.key_scope_of(self._location, self.place.directory)

    def needs_worktree(self, map: Map) -> bool:
        options = self._options
        implied = (options.base, options.branch, options.prepare) != (None, None, None)
        asked = self.settings.worktree if options.worktree is None else options.worktree
        return asked or implied or needs_worktree(map)

    def map_to_freeze(self, map: Map, *, made_later: bool) -> Map:
        """With `made_later`, or a command to prepare with, making a worktree is its first step."""
        if not self.needs_worktree(map):
            return map
        origin = self.origin_for(map)
        if not origin.base and (_lands(map) or remote_for_review(map)):
            raise self._nowhere_to_land(map)
        for node in map.all_nodes:
            kind_of(node).before_start(node, origin.checkout)
        if self._options.prepare is not None:
            map = map._replace(prepare=self._options.prepare.strip() or None)
        elif not map.prepare:
            map = map.with_usual_prepare(self.settings.prepare)
        return with_preparation(map) if made_later or map.prepare else map

    def with_planned_worktree(self, task: NewTask) -> NewTask:
        checkout, subfolder, base, start_ref, remote = self.origin_for(task.map)
        worktree = self._location.worktree_for(task.id, self.settings.worktrees)
        place = create.planned_place(
            worktree, task.id, task.text, checkout, subfolder, self._options.branch
        )
        return task._replace(place=place, base=base, start_ref=start_ref, remote=remote)

    def _nowhere_to_land(self, map: Map) -> Problem:
        ref = self._base
        why = f"{ref} is not a local branch" if ref else "HEAD is on no branch"
        message = f"the map '{map.name}' lands its work on a branch, and {why}"
        return Problem("no_base", message, "give --base one of those that `git branch` lists")


def _lands(map: Map) -> bool:
    return any(kind_of(node).lands for node in map.nodes.values())


def start(context: Context, task: str | None, file: str | None, options: StartOptions) -> Started:
    if (task is None) == (file is None):
        raise WrongUsage("Give either TASK or --file.")
    if not (text := handed_in("task", task, file and context.path(file))).strip():
        raise Problem("blank_task", "the task is blank", "say what is to be done")
    options = following_its_worktree(context, options._replace(key=_checked_key(options.key)))
    planner = Planner(context, options)
    map = load_map(context, planner.map_name, options.vars, planner.settings).fill({})
    map = planner.map_to_freeze(map, made_later=bool(options.after))
    with context.opened(create=not options.after) as (ledger, now):
        note_included(ledger.location, planner.place.repository)
        started, created = _Start(context, ledger, planner, options, now).once(text, map)
        with ledger.reading() as tx:
            sharers = enqueue.sharers(tx, started) if created else []
            if created and options.after and not started.branch:
                _warn_of_unseen_work(context, tx, started)
    if sharers:
        others = ", ".join(str(id) for id in sharers[:_SHARERS_NAMED])
        advice = "--worktree keeps tasks apart"
        context.observer.warn(f"task {others} also works in {started.directory}; {advice}")
    return {**standing(started), "created": created, "shares_with": sharers}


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


def pause_unless_a_persons(
    tx: Transaction, caller: Caller, ids: Sequence[int], now: datetime
) -> None:
    """Its check would run outside the sandbox of the agent that started it."""
    if ids and not caller.is_a_person:
        control.pause(tx, Caller(caller.source), ids, now)
        unpause = tx.location.command("unpause", *ids)
        tx.warn(f"what {caller.title} starts is paused, until a person runs: {unpause}")


def following_its_worktree(context: Context, options: StartOptions) -> StartOptions:
    """A task that is started from another's worktree gets that one's base, and comes after it.

    On that one's branch, its work would never reach the base.
    """
    place = place_at(existing_directory(_directory_given(context, options)))
    if not (place.checkout and is_a_tasks_worktree(place.checkout) and is_made(context.location)):
        return options
    with connect(context.location) as ledger, ledger.reading() as tx:
        if not (owner := tasks.owner_of(tx, place.checkout)):
            return options
        while above := families.base_owner(tx, owner):  # a child's base is its parent's branch
            owner = above
    return options._replace(
        after=[*options.after, str(owner.id)], base=options.base or owner.base or owner.start_ref
    )


def _directory_given(context: Context, options: StartOptions) -> str:
    return context.path(options.directory) if options.directory else context.checkout


def _warn_of_unseen_work(context: Context, tx: Transaction, task: Task) -> None:
    earlier = (tasks.get(tx, id) for id in dependencies.predecessor_ids(tx, task.id))
    apart = [each for each in earlier if each.branch and each.repository == task.repository]
    if ids := ", ".join(str(each.id) for each in apart if not each.landed_at):
        context.observer.warn(
            f"until task {ids} has landed, its work is not in {task.directory}; "
            "a task that is started with --worktree gets it merged in"
        )


def _checked_key(given: str | None) -> str | None:
    key = given and given.strip()
    if key is not None and (trouble := key_error(key)):
        message = f"the key '{one_line(key, 60)}' {trouble}"
        raise Problem("bad_key", message, "use one such as --key csv-2")
    return key


class _Start:
    def __init__(
        self,
        context: Context,
        ledger: Ledger,
        planner: Planner,
        options: StartOptions,
        now: datetime,
    ) -> None:
        self._context = context
        self._ledger = ledger
        self._planner = planner
        self._options = options
        self._now = now

    def once(self, text: str, map: Map) -> tuple[Task, bool]:
        """The task, and whether it is new."""
        planner, options = self._planner, self._options
        in_worktree = planner.needs_worktree(map)
        with ExitStack() as held:
            if in_worktree and (options.key or options.branch):
                held.enter_context(self._one_at_a_time())
            with self._ledger.reading() as tx:
                if earlier := self._holder_of_key(tx):
                    return earlier, False
                after = enqueue.ids_named(tx, planner.key_scope, options.after)
            if options.branch:
                self._require_free(options.branch, planner.origin_for(map))
            task = NewTask(0, text, map, planner.place, options.key, options.priority, after)
            if in_worktree and not is_preparation(map.nodes[map.start].kind):
                task = held.enter_context(self._with_worktree(task))
            return self._store(task, plans_worktree=in_worktree and not task.start_commit)

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """Or two starts with the same key or branch would both make a worktree."""
        path = os.path.join(self._ledger.location.subfolder("locks"), "start")
        with exclusively(path, _CHECKOUT_SECONDS):
            yield

    def _holder_of_key(self, tx: Transaction) -> Task | None:
        key = self._options.key
        id = key and tasks.ids_of_keys(tx, self._planner.key_scope, [key]).get(key)
        return tasks.get(tx, id) if id else None

    def _require_free(self, branch: str, origin: Origin) -> None:
        create.require_free_branch(origin.checkout, branch)
        with self._ledger.reading() as tx:
            enqueue.require_unplanned(tx, self._planner.place.repository, branch)

    @contextmanager
    def _with_worktree(self, task: NewTask) -> Iterator[NewTask]:
        """The worktree stays only if the block stores the task."""
        origin = self._planner.origin_for(task.map)
        commit = self._planner.start_commit(origin)
        with self._ledger.transaction() as tx:
            [id] = tasks.reserve_ids(tx, 1)
        task = self._planner.with_planned_worktree(task._replace(id=id))
        with create.new_worktree(self._ledger, task, origin.checkout, commit) as place:
            yield task._replace(place=place, start_commit=commit)

    def _store(self, task: NewTask, *, plans_worktree: bool) -> tuple[Task, bool]:
        scope = self._planner.key_scope
        with self._ledger.transaction() as tx:
            if task.key:
                tx.lock_ledger()
                if earlier := self._holder_of_key(tx):  # it won a race
                    return earlier, False
                tasks.remember_key_scope(self._planner.place.directory, scope)
            task = task._replace(id=task.id or tasks.reserve_ids(tx, 1)[0])
            if plans_worktree:
                task = self._planner.with_planned_worktree(task)
            caller = self._context.caller(tx, "start")
            started = enqueue.start(tx, task, scope, caller.source, self._now)
            pause_unless_a_persons(tx, caller, [started.id], self._now)
            return started, True
