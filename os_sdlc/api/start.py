"""`start`, for one task."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime

from os_sdlc.api.context import Context
from os_sdlc.api.describing import standing
from os_sdlc.api.maps import load_map
from os_sdlc.api.planning import Planner
from os_sdlc.api.replies import Started
from os_sdlc.api.requests import StartOptions
from os_sdlc.backlog.keys import trouble_with_key
from os_sdlc.errors import Problem, WrongUsage
from os_sdlc.ledger import dependencies, implementations, keys
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Implementation, Map
from os_sdlc.model.starting import NewTask
from os_sdlc.system.inputs import handed_in
from os_sdlc.system.locks import exclusively
from os_sdlc.text import one_line
from os_sdlc.workflow import callers, queueing
from os_sdlc.workflow.kinds.preparation import is_preparation
from os_sdlc.worktrees import making

_CHECKOUT_SECONDS = 3600  # how long to wait for another `start` that is making a worktree
_SHARERS_NAMED = 10


def start(context: Context, task: str | None, file: str | None, options: StartOptions) -> Started:
    if (task is None) == (file is None):
        raise WrongUsage("Give either TASK or --file.")
    if not (text := handed_in("task", task, file and context.path(file))).strip():
        raise Problem("blank_task", "the task is blank", "say what is to be done")
    options = options._replace(key=_checked_key(options.key))
    map = load_map(context, options.map, options.vars).fill({})
    planner = Planner(context, options)
    map = planner.map_to_freeze(map, made_later=bool(options.after))
    with context.opened(create=not options.after) as (ledger, now):
        started, created = _Start(ledger, planner, options, now).once(text, map)
        with ledger.reading() as tx:
            sharers = queueing.sharers(tx, started) if created else []
            if created and options.after and not started.branch:
                _warn_of_unseen_work(context, tx, started)
    if sharers:
        others = ", ".join(str(id) for id in sharers[:_SHARERS_NAMED])
        advice = "--worktree keeps tasks apart"
        context.observer.warn(
            f"implementation {others} also works in {started.directory}; {advice}"
        )
    return {**standing(started), "created": created, "shares_with": sharers}


def _warn_of_unseen_work(context: Context, tx: Transaction, task: Implementation) -> None:
    earlier = (implementations.get(tx, id) for id in dependencies.predecessors_of(tx, task.id))
    apart = [each for each in earlier if each.branch and each.repository == task.repository]
    if ids := ", ".join(str(each.id) for each in apart if not each.landed_at):
        context.observer.warn(
            f"until implementation {ids} has landed, its work is not in {task.directory}; "
            "a task that is started with --worktree gets it merged in"
        )


def _checked_key(given: str | None) -> str | None:
    key = given and given.strip()
    if key is not None and (trouble := trouble_with_key(key)):
        message = f"the key '{one_line(key, 60)}' {trouble}"
        raise Problem("bad_key", message, "use one such as --key csv-2")
    return key


class _Start:
    def __init__(
        self, ledger: Ledger, planner: Planner, options: StartOptions, now: datetime
    ) -> None:
        self._ledger = ledger
        self._planner = planner
        self._options = options
        self._now = now

    def once(self, text: str, map: Map) -> tuple[Implementation, bool]:
        """The implementation, and whether it is new."""
        planner, options = self._planner, self._options
        in_worktree = planner.needs_worktree(map)
        with ExitStack() as held:
            if in_worktree and (options.key or options.branch):
                held.enter_context(self._one_at_a_time())
            with self._ledger.reading() as tx:
                if earlier := self._holder_of_key(tx):
                    return earlier, False
                after = queueing.ids_named(tx, planner.key_scope, options.after)
            if options.branch:
                self._require_free(options.branch)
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

    def _holder_of_key(self, tx: Transaction) -> Implementation | None:
        key = self._options.key
        id = key and keys.ids_of(tx, self._planner.key_scope, [key]).get(key)
        return implementations.get(tx, id) if id else None

    def _require_free(self, branch: str) -> None:
        making.require_free_branch(self._planner.origin.checkout, branch)
        with self._ledger.reading() as tx:
            queueing.require_unplanned(tx, self._planner.place.repository, branch)

    @contextmanager
    def _with_worktree(self, task: NewTask) -> Iterator[NewTask]:
        """The worktree stays only if the block stores the task."""
        checkout, subfolder, base, start_ref = self._planner.origin
        commit = making.commit_at(checkout, start_ref)
        with self._ledger.transaction() as tx:
            [id] = implementations.reserve_ids(tx, 1)
        with making.new_worktree(
            self._ledger,
            id,
            task.text,
            checkout,
            self._ledger.warn,
            start=commit,
            branch=self._options.branch,
            subfolder=subfolder,
        ) as place:
            yield task._replace(
                id=id, place=place, base=base, start_ref=start_ref, start_commit=commit
            )

    def _store(self, task: NewTask, *, plans_worktree: bool) -> tuple[Implementation, bool]:
        scope = self._planner.key_scope
        with self._ledger.transaction() as tx:
            if task.key:
                tx.lock_ledger()
                if earlier := self._holder_of_key(tx):  # it won a race
                    return earlier, False
                keys.remember_scope(self._planner.place.directory, scope)
            task = task._replace(id=task.id or implementations.reserve_ids(tx, 1)[0])
            if plans_worktree:
                task = self._planner.with_planned_worktree(task)
            source = callers.identify_steering(tx, os.environ, "start").source
            return queueing.start(tx, task, scope, source, self._now), True
