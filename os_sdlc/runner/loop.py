"""The headless loop: keep up to N implementations moving, until none can."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.gates.supervision import OUTAGE_SECONDS
from os_sdlc.ledger import dispatches, implementations, maps
from os_sdlc.model import Dispatch, Implementation, Map, Worker
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.workflow import offers, scheduler
from os_sdlc.workflow.machines import require_here
from os_sdlc.workflow.sweep import TICK_SECONDS, swept
from os_sdlc.workflow.trouble import concerns_all, in_words, may_pass

_HOST_PROBLEMS = ("host_missing", "host_logged_out")
_BRIEF_WAIT_SECONDS = 1  # runners that share a queue wait for each other all the time
_BETWEEN_STEPS_SECONDS = 1  # for so long, another runner's task may have no dispatch


class Run:
    def __init__(self, step_runner: StepRunner, ids: Sequence[int], jobs: int) -> None:
        """With no ids it takes all that are active here, those started while it runs too."""
        self._step_runner = step_runner
        self._ledger = step_runner.ledger
        self._named = ids
        self._jobs = jobs
        self._running: dict[Future[bool], int] = {}
        self._ask_again_at: dict[int, float] = {}  # for those that just had nothing to take
        self._awaited: dict[int, float] = {}  # since when we have waited for each dispatch
        self._waiting: set[int] = set()  # for their predecessors
        self._saw_work_at = time.monotonic()
        self._begun = False
        self.passed_over: str | None = None
        self.seen: set[int] = set(ids)
        self.set_aside: set[int] = set()  # those whose own trouble we can't get past

    def until_none_can_move(self, tick: Callable[[], None]) -> None:
        with self._ledger.reading() as tx:
            for id in self._named:
                require_here(tx, implementations.get(tx, id))
        with ThreadPoolExecutor(self._jobs) as pool:
            try:
                self._loop(pool, tick)
            except BaseException:
                self._step_runner.interrupted.set()
                raise

    def _loop(self, pool: ThreadPoolExecutor, tick: Callable[[], None]) -> None:
        reached = time.monotonic()
        while not self._step_runner.interrupted.is_set():
            try:
                self._collect()
                if not self._fill(pool, swept(self._ledger)):
                    self._say_what_was_not_named()
                    return
                reached = time.monotonic()
                tick()
            except Exception as error:
                patient = may_pass(error) and time.monotonic() - reached < OUTAGE_SECONDS
                if not (patient or self._running):  # raising would stop the agents that still run
                    raise
                self._step_runner.progress.note(None, f"held up: {in_words(error)}")
            if self._running:
                wait(self._running, TICK_SECONDS, FIRST_COMPLETED)
            else:
                self._step_runner.interrupted.wait(TICK_SECONDS)

    @contextmanager
    def _set_aside_on_error(self, id: int) -> Iterator[None]:
        """Set an implementation aside if it raises, so that the others go on."""
        try:
            yield
        except Exception as error:
            if concerns_all(error):
                raise
            self.set_aside.add(id)
            self._pass_over(id, f"implementation {id} was set aside: {in_words(error)}")

    def _pass_over(self, id: int, why: str) -> None:
        self.passed_over = why
        self._step_runner.progress.note(id, why)

    def _collect(self) -> None:
        for future in [each for each in self._running if each.done()]:
            id = self._running.pop(future)
            self._saw_work_at = time.monotonic()
            if future.exception() or not future.result():
                self._ask_again_at[id] = time.monotonic() + TICK_SECONDS
            with self._set_aside_on_error(id):
                future.result()  # raises what its thread raised

    def _fill(self, pool: ThreadPoolExecutor, now: datetime) -> bool:
        """Give the free jobs work. Return whether anything runs, or could soon."""
        if len(self._running) == self._jobs:  # reading a long backlog at each tick adds up
            return True
        others_work = False
        for implementation in self._runnable():
            id = implementation.id
            if id not in self._running.values() and len(self._running) < self._jobs:
                with self._set_aside_on_error(id):
                    others_work |= self._start_if_ready(pool, implementation, now)
        return bool(self._running) or others_work or self._others_work_ahead(now)

    def _others_work_ahead(self, now: datetime) -> bool:
        """Whether one of ours waits for a task that is not ours to run, but is being worked on."""
        if not self._waiting:
            return False
        with self._ledger.reading() as tx:
            waiting = scheduler.waiting(tx, scheduler.queue(tx, self._named))
            ahead = scheduler.first_in_line(tx, waiting) - self.seen
            pending = [each for each in dispatches.pending(tx) if each.implementation_id in ahead]
        if self._waiting - waiting.keys():  # it was freed just now
            return True
        for dispatch in pending:
            if dispatch.worker != Worker.PERSON and dispatch.taken(now):
                self._saw_work_at = time.monotonic()
                self._say_that_we_wait(dispatch)
        return bool(ahead) and time.monotonic() - self._saw_work_at < _BETWEEN_STEPS_SECONDS

    def _say_what_was_not_named(self) -> None:
        """We run only what is named, since the rest may be meant for someone else."""
        if not (self._named and self._waiting):
            return
        with self._ledger.reading() as tx:
            ahead = scheduler.ahead_of(tx, self._waiting) - self.seen
            left_out = [each.id for each in scheduler.queue(tx, sorted(ahead))] if ahead else []
        if left_out:
            together = self._ledger.location.command("run", *sorted({*left_out, *self._waiting}))
            news = f"what is left waits for work that was not named; to run that too: {together}"
            self._step_runner.progress.note(None, news)

    def _start_if_ready(
        self, pool: ThreadPoolExecutor, implementation: Implementation, now: datetime
    ) -> bool:
        """Run its steps if it can move. Return whether it does, or could soon."""
        id = implementation.id
        with self._ledger.reading() as tx:
            offer = offers.offer(tx, implementation, self._step_runner.workers, now)
            moved_on = implementations.get(tx, id) != implementation
        if offer.waits_for:
            self._say_that_we_wait(offer.waits_for)
        elif offer.size and self._ask_again_at.get(id, 0) <= time.monotonic():
            run = self._step_runner.run_steps
            if implementation.lacks_its_worktree:  # once it has one, check its hosts in there
                run = self._step_runner.run_step
            self._running[pool.submit(run, id)] = id
        return bool(offer.size or offer.waits_for or moved_on)

    def _say_that_we_wait(self, dispatch: Dispatch) -> None:
        since = self._awaited.setdefault(dispatch.id, time.monotonic())
        if time.monotonic() - since < _BRIEF_WAIT_SECONDS:
            return
        whose = "another runner or gate" if dispatch.lock_path else "an orchestrator's agent"
        news = f"waits for {dispatch.node} (dispatch {dispatch.id}), which {whose} "
        if dispatch.pending:
            news += "is working on"
        else:
            news += "has not let go of; if that one is suspended, resume it (`fg`) or end it"
        self._step_runner.progress.note(dispatch.implementation_id, news)

    def _runnable(self) -> list[Implementation]:
        with self._ledger.reading() as tx:
            queue = scheduler.queue(tx, self._named)
            active = [each for each in queue if each.id not in self.set_aside]
            self._waiting = set(scheduler.waiting(tx, active))
            in_use = []
            for each in active:
                with self._set_aside_on_error(each.id):
                    in_use.append((each, maps.of(tx, each)))
        self.seen.update(each.id for each in active)
        obstacles = self._obstacles(in_use)
        runnable = [each for each, _ in in_use if not obstacles[each.id]]
        for id, problem in obstacles.items():
            if problem and not self._begun and (problem.code in _HOST_PROBLEMS or not runnable):
                raise problem  # at the start, a person is still there to mend it
            if problem:
                self._pass_over(id, str(problem))
        self._begun = True
        return [each for each in runnable if each.id not in self._waiting]

    def _obstacles(self, in_use: Sequence[tuple[Implementation, Map]]) -> dict[int, Problem | None]:
        checked: dict[tuple[str, str], Problem | None] = {}  # a backlog's tasks are mostly alike
        found = {}
        for each, map in in_use:
            directory = self._stand_in_for(each) if each.lacks_its_worktree else each.directory
            if (alike := (each.map_digest, directory)) not in checked:
                checked[alike] = self._obstacle(map, directory)
            found[each.id] = checked[alike]
        return found

    def _stand_in_for(self, planned: Implementation) -> str:
        """The checkout that is most like the worktree that it will get."""
        location = self._ledger.location
        is_ours = planned.repository in (None, location.home)
        return location.root if is_ours else str(planned.repository)

    def _obstacle(self, map: Map, directory: str) -> Problem | None:
        """Why a host of this map can't work, found out before a dispatch fails on it."""
        try:
            for node in map.nodes.values():
                self._step_runner.launcher.check(node, directory, self._ledger.location)
        except Problem as problem:
            return problem
        return None
