"""Which tasks a run may take, and which it must pass over."""

from collections.abc import Container, Iterator, Sequence, Set
from contextlib import contextmanager
from datetime import datetime
from itertools import islice

from os_sdlc.errors import Problem
from os_sdlc.ledger import events, families, maps, pauses, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import active_dependents, waiting
from os_sdlc.model import EventKind, Map, Node, Task, TaskState
from os_sdlc.runner.directories import workplace_of
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.workflow.engine.refusals import error_in_words, is_ledger_wide
from os_sdlc.workflow.kinds import holds_no_job
from os_sdlc.workflow.scheduling import for_runner, scheduler

_HOST_PROBLEMS = ("host_missing", "host_logged_out", "host_reports_no_cost")
# After one of these, any task may have another turn.
_REORDERING = (EventKind.STARTED, EventKind.RESUMED, EventKind.STOPPED_WAITING, EventKind.MOVED)
_ASKED_AT_ONCE = 8


class Candidates:
    """It reads the queue once, and then what changes, so a task costs no more in a long backlog."""

    def __init__(self, step_runner: StepRunner, ids: Sequence[int]) -> None:
        """With no ids it takes all that are active here, those started while it runs too."""
        self._step_runner = step_runner
        self._ledger = step_runner.ledger
        self._begun = False
        # Those whose own trouble we can't get past, with the mark of their latest change.
        self._set_aside: dict[int, int | None] = {}
        self._queue: dict[int, Task] = {}  # in turn
        self._ready: dict[int, Map] = {}  # those that may have work, for some host
        self._needs: dict[int, str] = {}  # the directory of each that can't begin without it
        self._changes: set[events.Change] = set()  # the newest that we have seen
        self._stale: set[int] = set()
        self._all_paused = False
        self._joins_awaited: set[tuple[int, int]] = set()
        self.named = ids
        self.was_read_whole = False  # by the latest `refresh`
        self.parents: set[int] = set()  # those whose maps start children
        self.without_jobs: set[int] = set()
        self.seen: set[int] = set(ids)
        self.blocked: set[int] = set()  # by their predecessors
        self.passed_over: dict[int, str] = {}

    def refresh(self, *, whole: bool = False) -> list[Task]:
        """Catch up with the ledger. Return those that were read anew, and may have work for us."""
        whole, self.was_read_whole = whole or not self._changes, False
        known, self._changes = self._changes, set()  # so after an error, all is read again
        with self._ledger.reading() as tx:
            self._take_back_what_changed(tx)
            changes = set(events.newest_changes(tx, None if whole else max(known).event_id))
            all_paused = pauses.ledger_is_paused(tx)
            whole |= all_paused != self._all_paused
            read = None if whole else self._read_changed(tx, changes - known)
            if read is None:
                read, self.was_read_whole = self._read_all(tx), True
            in_use = self._classify(tx, read)
            self._take_back_what_changed(tx)  # which also marks those just set aside
        self._changes, self._all_paused = changes, all_paused
        self._stale.clear()
        for each, _ in in_use:
            if each.parent_id:
                self._step_runner.progress.introduce(each.id, each.parent_id)
        able = [each for each in self._able_among(in_use) if each.id in self._ready]
        return self._worth_asking(able, self._step_runner.takes)

    def read_again(self, id: int) -> None:
        self._stale.add(id)

    def for_a_job(self, occupied: Container[str] = ()) -> Iterator[Task]:
        """In turn, those that may have work for a job now. `occupied` may grow meanwhile."""
        ready, needs = self._ready, self._needs
        ids = (id for id in self._queue if id in ready and needs.get(id) not in occupied)
        found = self._runnable(id for id in ids if id not in self.without_jobs)
        return (each for each in found if needs.get(each.id) not in occupied)

    def for_no_job(self) -> Iterator[Task]:
        """In turn, those that stand at a wait or a landing."""
        ids = self.without_jobs & self._ready.keys()
        return self._runnable(filter(ids.__contains__, self._queue if ids else ()))

    def _runnable(self, ids: Iterator[int]) -> Iterator[Task]:
        while some := [self._queue[id] for id in islice(ids, _ASKED_AT_ONCE)]:
            in_use = [(each, self._ready[each.id]) for each in some]
            able = self._able_among([each for each in in_use if each[0].id not in self._set_aside])
            yield from self._worth_asking(able, self._step_runner.takes)

    def _worth_asking(self, found: Sequence[Task], takes: for_runner.Takes) -> list[Task]:
        if not found:
            return []
        with self._ledger.reading() as tx:
            return for_runner.worth_asking(tx, found, takes)

    def _read_all(self, tx: Transaction) -> list[Task]:
        for id in list(self._queue):
            self._forget(id)
        self._queue = {each.id: each for each in scheduler.queue(tx, self.named)}
        self.blocked = set(waiting(tx, list(self._queue.values())))
        return list(self._queue.values())

    def _read_changed(self, tx: Transaction, news: Set[events.Change]) -> list[Task] | None:
        """Those that have changed, and those that they have freed. None if that is not enough."""
        if any(each.kind in _REORDERING for each in news):
            return None
        changed = tasks.with_ids(tx, list(self._stale.union(each.task_id for each in news)))
        active = {each.id: each for each in changed if scheduler.is_active_here(tx, each)}
        if not self.named and not active.keys() <= self._queue.keys():
            return None
        read = {id: task for id, task in active.items() if id in self._queue}
        for each in changed:
            if each.state == TaskState.COMPLETE and self.blocked:
                behind = self.blocked.intersection(active_dependents(tx, each.id))
                read |= {other.id: other for other in tasks.with_ids(tx, list(behind))}
            if each.id not in active:
                self._forget(each.id)
                self._queue.pop(each.id, None)
        for each in read.values():
            self._forget(each.id)
            self._queue[each.id] = each
            self.blocked.update(waiting(tx, [each]))
        return list(read.values())

    def _forget(self, id: int) -> None:
        self._ready.pop(id, None)
        self._needs.pop(id, None)
        for ids in (self.parents, self.without_jobs, self.blocked):
            ids.discard(id)

    def _classify(self, tx: Transaction, read: Sequence[Task]) -> list[tuple[Task, Map]]:
        in_use: dict[int, Map] = {}
        for each in (each for each in read if each.id not in self._set_aside):
            self.seen.add(each.id)
            with self.set_aside_on_error(each.id):
                map = in_use[each.id] = maps.of(tx, each)
                if map.submaps:
                    self.parents.add(each.id)
                if holds_no_job(map.nodes[each.node]):
                    self.without_jobs.add(each.id)
                elif not (each.begun or each.parent_id or scheduler.needs_no_worker(tx, each)):
                    self._needs[each.id] = workplace_of(each)
        free = [self._queue[id] for id in in_use if id not in self.blocked]
        for each in for_runner.worth_asking(tx, free, lambda *_: True) if free else ():
            self._ready[each.id] = in_use[each.id]
        return [(self._queue[id], map) for id, map in in_use.items()]

    def a_family_has_moved(self) -> bool:
        """Whether another process has started children, or ended the last, since we swept."""
        if not self.parents:
            return False
        with self._ledger.reading() as tx:
            # Each counts once, so a join that keeps failing can't keep us for ever.
            joins = set(families.ready_to_join(tx)) - self._joins_awaited
            self._joins_awaited |= joins
            return bool(joins) or scheduler.queue(tx, self.named) != list(self._queue.values())

    def any_waits_for_a_host(self, now: datetime) -> bool:
        """Whether one of them has work for a host whose hold will end."""
        hosts = {hold.host for hold in self._step_runner.holds.all() if hold.until}
        if not hosts:
            return False

        def takes(task: Task, node: Node) -> bool:
            return any(each.name in hosts for each in self._step_runner.casting.able(task, node))

        ready = (id for id in self._ready if id not in self.passed_over)
        found = self._worth_asking([self._queue[id] for id in ready], takes)
        with self._ledger.reading() as tx:
            return any(for_runner.offer(tx, each, takes, now).size for each in found)

    def any_is_unfinished(self) -> bool:
        with self._ledger.reading() as tx:
            seen = (tasks.get(tx, id) for id in self.seen)
            tops = (each for each in seen if each.parent_id not in self.seen)
            return any(each.state != TaskState.COMPLETE for each in tops)

    @contextmanager
    def set_aside_on_error(self, id: int) -> Iterator[None]:
        """Set a task aside if it raises, so that the others go on."""
        try:
            yield
        except Exception as error:
            if is_ledger_wide(error):
                raise
            self._set_aside[id] = None
            self._pass_over(id, f"task {id} was set aside: {error_in_words(error)}")

    def _take_back_what_changed(self, tx: Transaction) -> None:
        for id, before in list(self._set_aside.items()):
            mark = self._set_aside[id] = events.change_mark_of(tx, id)
            if before not in (None, mark):
                del self._set_aside[id]
                self._stale.add(id)

    def _pass_over(self, id: int, why: str) -> None:
        self.passed_over[id] = why
        self._step_runner.progress.held_up(id, why)

    def _able_among(self, in_use: Sequence[tuple[Task, Map]]) -> list[Task]:
        obstacles = self._obstacles(in_use)
        able = [each for each, _ in in_use if not obstacles[each.id]]
        for id, problem in obstacles.items():
            if problem and not self._begun and (problem.code in _HOST_PROBLEMS or not able):
                raise problem  # at the start, a person is still there to mend it
            if problem:
                self._pass_over(id, str(problem))
            else:
                self.passed_over.pop(id, None)
        self._begun = True
        return able

    def _obstacles(self, in_use: Sequence[tuple[Task, Map]]) -> dict[int, Problem | None]:
        checked: dict[tuple[str, str], Problem | None] = {}  # a backlog's tasks are mostly alike
        found = {}
        for each, map in in_use:
            directory = self._step_runner.casting.directory_to_check(each)
            if (alike := (each.map_digest, directory)) not in checked:
                checked[alike] = self._obstacle(map, directory)
            found[each.id] = checked[alike]
        return found

    def _obstacle(self, map: Map, directory: str) -> Problem | None:
        """Why a host of this map can't work, found out before a dispatch fails on it."""
        try:
            for node in _nodes_within(map):
                self._step_runner.casting.check(node, directory)
        except Problem as problem:
            return problem
        return None


def _nodes_within(map: Map) -> Iterator[Node]:
    """Its own, and those that its children will follow."""
    yield from map.nodes.values()
    for submap in map.submaps.values():
        yield from _nodes_within(submap)
