"""Which tasks a run may take, and which it must pass over."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.ledger import events, families, maps, tasks
from os_sdlc.ledger.connection import Row, Transaction
from os_sdlc.ledger.dependencies import waiting
from os_sdlc.model import Map, Node, Task, TaskState
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.workflow.engine.refusals import error_in_words, is_ledger_wide
from os_sdlc.workflow.kinds import holds_no_job
from os_sdlc.workflow.scheduling import for_runner, scheduler

_HOST_PROBLEMS = ("host_missing", "host_logged_out", "host_reports_no_cost")


class Candidates:
    def __init__(self, step_runner: StepRunner, ids: Sequence[int]) -> None:
        """With no ids it takes all that are active here, those started while it runs too."""
        self._step_runner = step_runner
        self._ledger = step_runner.ledger
        self._begun = False
        self._able: list[Task] = []
        # Those whose own trouble we can't get past, with the mark of their latest change.
        self._set_aside: dict[int, int | None] = {}
        self._queue: list[Task] = []
        self._waits_seen_at: Row | None = None  # the ledger's mark, if any map has a wait
        self._joins_awaited: set[tuple[int, int]] = set()
        self.named = ids
        self.parents: set[int] = set()  # those whose maps start children
        self.without_jobs: set[int] = set()
        self.seen: set[int] = set(ids)
        self.blocked: set[int] = set()  # by their predecessors
        self.passed_over: dict[int, str] = {}

    def runnable(self) -> list[Task]:
        """In turn, those that may have work for us now."""
        with self._ledger.reading() as tx:
            self._take_back_what_changed(tx)
            mark = events.change_mark(tx)
            queue = self._queue = scheduler.queue(tx, self.named)
            active = [each for each in queue if each.id not in self._set_aside]
            self.blocked = set(waiting(tx, active))
            in_use = []
            for each in active:
                with self.set_aside_on_error(each.id):
                    in_use.append((each, maps.of(tx, each)))
            self._take_back_what_changed(tx)  # which also marks those just set aside
        for each in active:
            if each.parent_id:
                self._step_runner.progress.introduce(each.id, each.parent_id)
        self.seen.update(each.id for each in active)
        self.parents = {each.id for each, map in in_use if map.submaps}
        self.without_jobs = {each.id for each, map in in_use if holds_no_job(map.nodes[each.node])}
        distinct = {each.map_digest: map for each, map in in_use}.values()
        has_waits = any(holds_no_job(node) for map in distinct for node in _nodes_within(map))
        self._waits_seen_at = mark if has_waits else None
        self._able = [each for each in self._able_among(in_use) if each.id not in self.blocked]
        with self._ledger.reading() as tx:
            return for_runner.worth_asking(tx, self._able, self._step_runner.takes)

    def may_have_work_without_a_job(self) -> bool:
        """Whether `runnable` is worth asking though no job is free."""
        if self._waits_seen_at is None:
            return False
        with self._ledger.reading() as tx:
            return events.change_mark(tx) != self._waits_seen_at

    def a_family_has_moved(self) -> bool:
        """Whether another process has started children, or ended the last, since we swept."""
        if not self.parents:
            return False
        with self._ledger.reading() as tx:
            # Each counts once, so a join that keeps failing can't keep us for ever.
            joins = set(families.ready_to_join(tx)) - self._joins_awaited
            self._joins_awaited |= joins
            return bool(joins) or scheduler.queue(tx, self.named) != self._queue

    def any_waits_for_a_host(self, now: datetime) -> bool:
        """Whether one of them has work for a host whose hold will end."""
        hosts = {hold.host for hold in self._step_runner.holds.all() if hold.until}
        if not hosts:
            return False

        def takes(node: Node) -> bool:
            return self._step_runner.launcher.host_name(node) in hosts

        with self._ledger.reading() as tx:
            found = for_runner.worth_asking(tx, self._able, takes)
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
            directory = self._stand_in_for(each) if each.lacks_its_worktree else each.directory
            if (alike := (each.map_digest, directory)) not in checked:
                checked[alike] = self._obstacle(map, directory)
            found[each.id] = checked[alike]
        return found

    def _stand_in_for(self, planned: Task) -> str:
        """The checkout that is most like the worktree that it will get."""
        location = self._ledger.location
        is_ours = planned.repository in (None, location.home)
        return location.root if is_ours else str(planned.repository)

    def _obstacle(self, map: Map, directory: str) -> Problem | None:
        """Why a host of this map can't work, found out before a dispatch fails on it."""
        try:
            for node in _nodes_within(map):
                self._step_runner.launcher.check(node, directory, self._ledger.location)
        except Problem as problem:
            return problem
        return None


def _nodes_within(map: Map) -> Iterator[Node]:
    """Its own, and those that its children will follow."""
    yield from map.nodes.values()
    for submap in map.submaps.values():
        yield from _nodes_within(submap)
