"""The headless loop: keep up to N implementations moving, until none can."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import datetime
from enum import IntEnum, auto

from os_sdlc.gates.supervision import OUTAGE_SECONDS
from os_sdlc.ledger import implementations
from os_sdlc.model import Implementation
from os_sdlc.runner.candidates import Candidates
from os_sdlc.runner.lookout import Lookout
from os_sdlc.runner.others import Others
from os_sdlc.runner.parents import Parents
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.workflow import offers
from os_sdlc.workflow.machines import require_here
from os_sdlc.workflow.sweep import TICK_SECONDS
from os_sdlc.workflow.trouble import in_words, may_pass


class Prospect(IntEnum):
    """Whether there will be more to do."""

    NONE = auto()
    ON_NEWS = auto()  # once the ledger changes, or a hold ends
    SOON = auto()


class Run:
    def __init__(self, step_runner: StepRunner, ids: Sequence[int], jobs: int) -> None:
        self._step_runner = step_runner
        self._ledger = step_runner.ledger
        self._watches = step_runner.holds.patience.watches
        self._jobs = jobs
        self._running: dict[Future[bool], int] = {}
        self._attending: dict[Future[bool], int] = {}  # waits, which hold no job
        self._ask_again_at: dict[int, float] = {}  # for those that just had nothing to take
        self._lookout = Lookout(step_runner)
        self.candidates = Candidates(step_runner, ids)
        self._others = Others(self._ledger, self.candidates, step_runner.progress)
        self._parents = Parents(self._ledger, step_runner.progress)

    def until_none_can_move(self) -> None:
        with self._ledger.reading() as tx:
            for id in self.candidates.named:
                require_here(tx, implementations.get(tx, id))
        # We count the jobs: a branch that has waited goes on in a second thread of its task's job.
        with ThreadPoolExecutor(sys.maxsize) as self._pool:
            try:
                self._loop()
            except BaseException:
                self._step_runner.interrupted.set()
                raise

    def why_stopped(self) -> str | None:
        """Why it ended with work left that it would otherwise have done."""
        if self._step_runner.interrupted.is_set():
            return "the run was interrupted"
        reasons = [hold.in_words() for hold in self._step_runner.holds.all() if not hold.until]
        reasons += filter(None, [self._step_runner.budget.why_stopped()])
        if reasons and self.candidates.any_is_unfinished():
            return "; ".join(reasons)
        return next(reversed(self.candidates.passed_over.values()), None)

    def _loop(self) -> None:
        reached, prospect = time.monotonic(), Prospect.SOON
        while not self._step_runner.interrupted.is_set():
            try:
                if self._collect() or prospect == Prospect.SOON or self._lookout.has_news():
                    prospect = self._fill(self._lookout.look())
                    if prospect == Prospect.NONE:
                        self._others.say_what_was_not_named()
                        return
                    self._step_runner.progress.tick()
                elif self._attending:
                    self._step_runner.progress.tick()
                reached = time.monotonic()
            except Exception as error:
                if not self._can_sit_out(error, time.monotonic() - reached):
                    raise
                prospect = Prospect.SOON
                self._step_runner.progress.held_up(None, f"held up: {in_words(error)}")
            if threads := [*self._running, *self._attending]:
                wait(threads, TICK_SECONDS, FIRST_COMPLETED)
            else:
                self._step_runner.interrupted.wait(TICK_SECONDS)

    def _can_sit_out(self, error: Exception, seconds: float) -> bool:
        if self._running or self._attending:  # raising would stop the agents that still run
            return True
        stays = self._watches or bool(self._step_runner.waiting)
        return may_pass(error) and (stays or seconds < OUTAGE_SECONDS)

    def _collect(self) -> bool:
        """Return whether a thread has ended."""
        ended = [each for each in (*self._running, *self._attending) if each.done()]
        for future in ended:
            id = (self._running if future in self._running else self._attending).pop(future)
            self._others.saw_work_at = time.monotonic()
            if future.exception() or not future.result():
                self._ask_again_at[id] = time.monotonic() + TICK_SECONDS
            with self.candidates.set_aside_on_error(id):
                future.result()  # raises what its thread raised
        return bool(ended)

    def _fill(self, now: datetime) -> Prospect:
        """Give the free jobs work: first what has waited for a limit, then the rest in turn."""
        due = dict.fromkeys(w.dispatch.implementation_id for w in self._step_runner.waiting.due())
        for id in due:
            if id in self._running.values() or self._has_a_free_job():
                self._submit(self._step_runner.run_steps, id, self._running)
        # Reading a long backlog at each tick adds up.
        if not (self._has_a_free_job() or self.candidates.may_have_a_new_wait()):
            self._parents.report()
            return Prospect.SOON
        attended = set(self._attending.values())
        runnable = [each for each in self.candidates.runnable() if each.id not in attended]
        self._parents.follow(self.candidates.parents)
        self._parents.report()
        at_waits = self.candidates.at_waits
        self._step_runner.budget.steps_at_once = self._steps_expected(
            sum(each.id not in at_waits for each in runnable)
        )
        prospect = Prospect.NONE
        for each in runnable:
            fits = each.id in at_waits or self._has_a_free_job()
            if fits and each.id not in self._running.values():
                with self.candidates.set_aside_on_error(each.id):
                    prospect = max(prospect, self._start_if_ready(each, now))
        if self._running or due or prospect == Prospect.SOON:
            return Prospect.SOON
        return max(prospect, self._prospect_when_idle(now))

    def _prospect_when_idle(self, now: datetime) -> Prospect:
        if self.candidates.a_family_has_moved():
            return Prospect.SOON
        is_spent = self._step_runner.budget.is_spent
        if self._watches and not is_spent:
            return Prospect.ON_NEWS
        if self._others.work_ahead(now):
            return Prospect.SOON
        if (
            self._attending
            or self._step_runner.waiting
            or (not is_spent and self.candidates.any_waits_for_a_host(now))
        ):
            return Prospect.ON_NEWS
        return Prospect.NONE

    def _has_a_free_job(self) -> bool:
        return len(set(self._running.values())) < self._jobs

    def _steps_expected(self, runnable: int) -> int:
        return self._jobs if self._watches else min(self._jobs, runnable)

    def _start_if_ready(self, implementation: Implementation, now: datetime) -> Prospect:
        """Run its steps if it can move."""
        with self._ledger.reading() as tx:
            offer = offers.offer(tx, implementation, self._step_runner.takes, now)
            moved_on = implementations.get(tx, implementation.id) != implementation
        if offer.size and implementation.id in self.candidates.at_waits:
            self._submit(self._step_runner.run_wait_node, implementation.id, self._attending)
        elif offer.size:
            run = self._step_runner.run_steps
            if implementation.lacks_its_worktree:  # once it has one, check its hosts in there
                run = self._step_runner.run_step
            self._submit(run, implementation.id, self._running)
        if offer.size or moved_on:
            return Prospect.SOON
        if not (awaited := offer.waits_for):
            return Prospect.NONE
        if awaited.id in self._step_runner.waiting:
            return Prospect.ON_NEWS
        self._others.say_that_we_wait(awaited)
        return Prospect.ON_NEWS if self._watches and awaited.pending else Prospect.SOON

    def _submit(self, run: Callable[[int], bool], id: int, among: dict[Future[bool], int]) -> None:
        if self._ask_again_at.get(id, 0) <= time.monotonic():
            among[self._pool.submit(run, id)] = id


def run_alone(step_runner: StepRunner, dispatch_id: int) -> None:
    """Run one dispatch to its end, through any waits for a limit."""
    step_runner.start_one(dispatch_id)
    lookout = Lookout(step_runner)
    while step_runner.waiting and not step_runner.interrupted.wait(TICK_SECONDS):
        try:
            if lookout.has_news():
                lookout.look()
            for waiting in step_runner.waiting.due():
                step_runner.resume_one(waiting.dispatch.implementation_id)
        except Exception as error:
            if not may_pass(error):
                raise
            step_runner.progress.held_up(None, f"held up: {in_words(error)}")
