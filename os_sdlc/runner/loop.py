"""The headless loop: keep up to N tasks moving, until none can."""

import math
import sys
import time
from collections.abc import Iterator, Sequence, Set
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from datetime import datetime
from enum import IntEnum, auto
from itertools import chain

from os_sdlc.gates.supervision import OUTAGE_SECONDS
from os_sdlc.ledger import dispatches, events, families, tasks
from os_sdlc.ledger.connection import Ledger, Row
from os_sdlc.ledger.dependencies import waiting
from os_sdlc.model import Dispatch, Task, Worker
from os_sdlc.model.observer import Observer
from os_sdlc.runner.base_checks import BaseChecks
from os_sdlc.runner.candidates import Candidates
from os_sdlc.runner.directories import Claim, workplace_of
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.engine.refusals import error_in_words, is_transient
from os_sdlc.workflow.scheduling import for_runner, scheduler
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS, swept

_BRIEF_WAIT_SECONDS = 1  # runners that share a queue wait for each other all the time
_BETWEEN_STEPS_SECONDS = 1  # for so long, another runner's task may have no dispatch

_SWEEP_SECONDS = 5
_LOOK_ANYWAY_SECONDS = 60  # a host's files and its login change with no event


class ExternalWork:
    def __init__(self, ledger: Ledger, ours: Candidates, progress: Observer) -> None:
        self._ledger = ledger
        self._ours = ours
        self._progress = progress
        self._awaited: dict[int, float] = {}  # since when we have waited for each dispatch
        self.saw_work_at = time.monotonic()

    def work_ahead(self, now: datetime) -> bool:
        """Whether one of ours waits for a task that is not ours to run, but is being worked on."""
        if not self._ours.blocked:
            return False
        with self._ledger.reading() as tx:
            blocked = waiting(tx, scheduler.queue(tx, self._ours.named))
            ahead = scheduler.first_in_line(tx, blocked) - self._ours.seen
            ahead.update(families.descendants(tx, ahead))  # a parent's work is its children's
            pending = [each for each in dispatches.pending(tx) if each.task_id in ahead]
        if self._ours.blocked - blocked.keys():  # it was freed just now
            return True
        for dispatch in pending:
            is_work = dispatch.worker in (Worker.AGENT, Worker.COMMAND)
            if is_work and dispatch.taken(now) and not dispatch.awaits_people:
                self.saw_work_at = time.monotonic()
                self.say_that_we_wait(dispatch)
        return bool(ahead) and time.monotonic() - self.saw_work_at < _BETWEEN_STEPS_SECONDS

    def say_what_was_not_named(self) -> None:
        """We run only what is named, since the rest may be meant for someone else."""
        blocked = self._ours.blocked
        if not (self._ours.named and blocked):
            return
        with self._ledger.reading() as tx:
            ahead = scheduler.ahead_of(tx, blocked) - self._ours.seen
            queue = scheduler.queue(tx, sorted(ahead)) if ahead else []
            left_out = [each.id for each in queue if each.id in ahead]
        if left_out:
            together = self._ledger.location.command("run", *sorted({*left_out, *blocked}))
            news = f"what is left waits for work that was not named; to run that too: {together}"
            self._progress.held_up(None, news)

    def say_that_we_wait(self, dispatch: Dispatch) -> None:
        since = self._awaited.setdefault(dispatch.id, time.monotonic())
        if time.monotonic() - since < _BRIEF_WAIT_SECONDS:
            return
        whose = "another runner or gate" if dispatch.is_supervised else "an orchestrator's agent"
        news = f"waits for {dispatch.node} (dispatch {dispatch.id}), which {whose} "
        if dispatch.pending:
            news += "is working on"
        else:
            news += "has not let go of; if that one is suspended, resume it (`fg`) or end it"
        self._progress.held_up(dispatch.task_id, news)


class ChangePoller:
    def __init__(self, step_runner: StepRunner) -> None:
        self._step_runner = step_runner
        self._ledger = step_runner.ledger
        self._mark: Row | None = None
        self._swept_at = self._looked_at = -math.inf
        self._said: dict[str, str] = {}  # of each host's hold

    def has_news(self) -> bool:
        """Whether `look` is worth its cost. As a rule this is one small query."""
        if time.monotonic() - self._looked_at > _LOOK_ANYWAY_SECONDS:
            return True
        if time.monotonic() - self._swept_at > _SWEEP_SECONDS:
            self._sweep()
        with self._ledger.reading() as tx:
            if events.change_mark(tx) != self._mark:
                return True
        if not (self._step_runner.holds.all() or self._step_runner.waiting):
            return False
        now = self._ledger.now()  # not a timer, which would stop while the machine sleeps
        return self._review_holds(now) or self._step_runner.waiting.any_waited_too_long(now)

    def look(self) -> datetime:
        """Sweep, and bring the holds and the waits up to date. Return the time."""
        now = self._sweep()
        with self._ledger.reading() as tx:
            self._mark, self._looked_at = events.change_mark(tx), time.monotonic()
        self._review_holds(now)
        self._step_runner.waiting.tend(now)
        return now

    def _sweep(self) -> datetime:
        self._swept_at = time.monotonic()
        return swept(self._ledger)

    def _review_holds(self, now: datetime) -> bool:
        changed = self._step_runner.holds.review(now)
        for hold in changed:
            self._step_runner.launcher.check_again(hold.host)
        said, self._said = self._said, {}
        for hold in self._step_runner.holds.all():
            words = self._said[hold.host] = hold.in_words()
            if words != said.get(hold.host):
                self._step_runner.progress.held_up(None, words)
        self._step_runner.casting.say_where_steps_go()
        return bool(changed)


class Parents:
    def __init__(self, ledger: Ledger, progress: Observer) -> None:
        self._ledger = ledger
        self._progress = progress
        self._began_at = ledger.now()
        self._mark: Row | None = None
        self._followed: set[int] = set()
        self._told: set[tuple[int, str]] = set()  # dispatches, each with its state

    def follow(self, ids: Set[int]) -> None:
        """From now until they have finished."""
        if not ids <= self._followed:
            self._followed |= ids
            self._mark = None

    def report(self) -> None:
        if not self._followed:
            return
        with self._ledger.reading() as tx:
            if (mark := events.change_mark(tx)) == self._mark:
                return
            followed = [tasks.get(tx, id) for id in self._followed]
            steps = [
                step for each in followed if each.begun for step in dispatches.history(tx, each.id)
            ]
        self._mark, self._followed = mark, {each.id for each in followed if each.active}
        for step in sorted(steps, key=lambda step: (step.settled_at or step.created_at, -step.id)):
            is_news = not step.settled_at or step.settled_at >= self._began_at
            if (
                step.worker == Worker.CHILDREN
                and is_news
                and (step.id, step.state) not in self._told
            ):
                self._told.add((step.id, step.state))
                self._progress.dispatch_changed(step)


class NextPoll(IntEnum):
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
        self._directories = step_runner.directories
        self._running: dict[Future[bool], int] = {}
        self._attending: dict[Future[bool], int] = {}  # waits and landings, which hold no job
        self._awaiting_people: set[int] = set()  # among those, the ones that don't keep us
        self._ask_again_at: dict[int, float] = {}  # for those that just had nothing to take
        self._occupied: set[str] = set()  # the directories that were refused us in this look
        self._lookout = ChangePoller(step_runner)
        self.candidates = Candidates(step_runner, ids)
        self._others = ExternalWork(self._ledger, self.candidates, step_runner.progress)
        self._parents = Parents(self._ledger, step_runner.progress)
        self._base_checks = BaseChecks(self._ledger, step_runner.progress)

    def until_none_can_move(self) -> None:
        with self._ledger.reading() as tx:
            for id in self.candidates.named:
                require_here(tx, tasks.get(tx, id))
        # We count the jobs: a branch that has waited goes on in a second thread of its task's job.
        with ThreadPoolExecutor(sys.maxsize) as self._pool, closing(self._base_checks):
            try:
                self._loop()
            except BaseException:
                self._step_runner.interrupted.set()
                raise
            self._step_runner.is_leaving.set()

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
        reached, prospect = time.monotonic(), NextPoll.SOON
        while not self._step_runner.interrupted.is_set():
            try:
                if self._collect() or prospect == NextPoll.SOON or self._lookout.has_news():
                    prospect = self._fill(self._lookout.look())
                    if prospect == NextPoll.NONE:
                        self._others.say_what_was_not_named()
                        return
                    self._step_runner.progress.tick()
                elif self._attending:
                    self._step_runner.progress.tick()
                reached = time.monotonic()
            except Exception as error:
                if not self._can_sit_out(error, time.monotonic() - reached):
                    raise
                prospect = NextPoll.SOON
                self._step_runner.progress.held_up(None, f"held up: {error_in_words(error)}")
            if threads := [*self._running, *self._attending]:
                wait(threads, TICK_SECONDS, FIRST_COMPLETED)
            else:
                self._step_runner.interrupted.wait(TICK_SECONDS)

    def _can_sit_out(self, error: Exception, seconds: float) -> bool:
        if self._running or self._attending:  # raising would stop the agents that still run
            return True
        stays = self._watches or bool(self._step_runner.waiting)
        return is_transient(error) and (stays or seconds < OUTAGE_SECONDS)

    def _collect(self) -> bool:
        """Return whether a thread has ended, or has come to await only people."""
        before, self._awaiting_people = self._awaiting_people, self._step_runner.awaiting_people()
        ended = [each for each in (*self._running, *self._attending) if each.done()]
        for future in ended:
            id = (self._running if future in self._running else self._attending).pop(future)
            if id not in self._running.values():
                self._directories.leave(id)
            self._others.saw_work_at = time.monotonic()
            if future.exception() or not future.result():
                self._ask_again_at[id] = time.monotonic() + TICK_SECONDS
            with self.candidates.set_aside_on_error(id):
                future.result()  # raises what its thread raised
        return bool(ended) or before != self._awaiting_people

    def _fill(self, now: datetime) -> NextPoll:
        """Give the free jobs work: first what has waited for a limit, then the rest in turn."""
        due = dict.fromkeys(w.dispatch.task_id for w in self._step_runner.waiting.due())
        for id in due:
            if id in self._running.values() or self._has_a_free_job():
                self._give_a_job(id)
        prospect = self._start_what_is_ready(now, whole=False)
        if self._running or due or prospect == NextPoll.SOON:
            return NextPoll.SOON
        if not self._awaiting_people.issuperset(self._attending.values()):
            return NextPoll.ON_NEWS
        if not self.candidates.was_read_whole:  # before we stop, or sleep
            prospect = self._start_what_is_ready(now, whole=True)
        return (
            prospect if prospect == NextPoll.SOON else max(prospect, self._prospect_when_idle(now))
        )

    def _start_what_is_ready(self, now: datetime, *, whole: bool) -> NextPoll:
        self._base_checks.start_for(self.candidates.refresh(whole=whole))
        self._parents.follow(self.candidates.parents)
        self._parents.report()
        if self._step_runner.budget.cap:
            self._step_runner.budget.steps_at_once = self._steps_expected()
        self._occupied.clear()
        prospect, busy = NextPoll.NONE, {*self._running.values(), *self._attending.values()}
        for each in chain(self.candidates.for_no_job(), self._for_free_jobs()):
            if each.id not in busy:
                with self.candidates.set_aside_on_error(each.id):
                    prospect = max(prospect, self._start_if_ready(each, now))
        return prospect

    def _for_free_jobs(self) -> Iterator[Task]:
        in_turn = self.candidates.for_a_job(self._occupied)
        while self._has_a_free_job() and (task := next(in_turn, None)):
            yield task

    def _prospect_when_idle(self, now: datetime) -> NextPoll:
        if self.candidates.a_family_has_moved():
            return NextPoll.SOON
        is_spent = self._step_runner.budget.is_spent
        if self._watches and not is_spent:
            return NextPoll.ON_NEWS
        if self._others.work_ahead(now):
            return NextPoll.SOON
        if self._step_runner.waiting or (
            not is_spent and self.candidates.any_waits_for_a_host(now)
        ):
            return NextPoll.ON_NEWS
        return NextPoll.NONE

    def _has_a_free_job(self) -> bool:
        return len(set(self._running.values())) < self._jobs

    def _steps_expected(self) -> int:
        if self._watches:
            return self._jobs
        side_by_side: set[int | str] = set()
        for each in self.candidates.for_a_job():
            takes_turns = not (self._directories.shares or each.parent_id)
            side_by_side.add(workplace_of(each) if takes_turns else each.id)
            if len(side_by_side) == self._jobs:
                break
        return len(side_by_side) or 1

    def _start_if_ready(self, task: Task, now: datetime) -> NextPoll:
        """Run its steps if it can move."""
        with self._ledger.reading() as tx:
            offer = for_runner.offer(tx, task, self._step_runner.takes, now)
            moved_on = tasks.get(tx, task.id) != task
        if moved_on:
            self.candidates.read_again(task.id)
        if offer.size:
            self._base_checks.start_for([task])
        if offer.size and task.id not in self.candidates.without_jobs:
            self._give_a_job(task.id)
        elif offer.size and self._may_ask_again(task.id):
            self._attending[self._pool.submit(self._step_runner.run_without_a_job, task.id)] = (
                task.id
            )
        if offer.size or moved_on:
            return NextPoll.SOON
        if not (awaited := offer.waits_for) or awaited.awaits_people:
            return NextPoll.NONE
        if awaited.id in self._step_runner.waiting:
            return NextPoll.ON_NEWS
        self._others.say_that_we_wait(awaited)
        return NextPoll.ON_NEWS if self._watches and awaited.pending else NextPoll.SOON

    def _give_a_job(self, id: int) -> None:
        """It keeps its directory from step to step, so that its check sees nobody else's edits."""
        if not self._may_ask_again(id):
            return
        with self._ledger.reading() as tx:
            task = tasks.get(tx, id)
            claim, needs_no_worker = Claim.of(tx, task), scheduler.needs_no_worker(tx, task)
        # After such a step, look again: it has a worktree in which to check its hosts, or children.
        one_step = needs_no_worker or task.lacks_its_worktree
        run = self._step_runner.run_step if one_step else self._step_runner.run_steps
        if needs_no_worker or self._directories.enter(task, claim):
            self._running[self._pool.submit(run, id)] = id
        else:
            self._occupied.add(workplace_of(task))

    def _may_ask_again(self, id: int) -> bool:
        return self._ask_again_at.get(id, 0) <= time.monotonic()


def run_alone(step_runner: StepRunner, dispatch_id: int) -> None:
    """Run one dispatch to its end, through any waits for a limit."""
    step_runner.start_one(dispatch_id)
    lookout = ChangePoller(step_runner)
    while step_runner.waiting and not step_runner.interrupted.wait(TICK_SECONDS):
        try:
            if lookout.has_news():
                lookout.look()
            for due in step_runner.waiting.due():
                step_runner.resume_one(due.dispatch.task_id)
        except Exception as error:
            if not is_transient(error):
                raise
            step_runner.progress.held_up(None, f"held up: {error_in_words(error)}")
