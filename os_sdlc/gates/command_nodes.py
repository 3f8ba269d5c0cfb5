"""A gate that carries out a command's dispatch, and settles it."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from typing import TypeVar

from os_sdlc.errors import Problem, as_problem
from os_sdlc.gates.running import Audience, Gate, Result
from os_sdlc.gates.scripts import environment_for, task_command
from os_sdlc.gates.supervision import Watch, store_patiently
from os_sdlc.ledger import dispatches, events, families, gates, handoffs, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import (
    FAIL,
    PASS,
    Activity,
    Dispatch,
    EventKind,
    Outcome,
    Reason,
    Source,
    Task,
    Worker,
    failure,
)
from os_sdlc.system import git
from os_sdlc.system.processes import POLL_SECONDS, Command
from os_sdlc.text import one_line
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.engine.refusals import wrong_kind
from os_sdlc.workflow.engine.settle import not_started, settle
from os_sdlc.workflow.handoffs.late import keep_late
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.worktrees import commit
from os_sdlc.worktrees.registry import directory_error

T = TypeVar("T")

# A crash (SIGSEGV, SIGABRT) is the command's own failure. These come from someone else.
_FROM_OUTSIDE = {
    128 + each: each for each in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
}


class CommandJob:
    """Claims a locked dispatch. It counts as alive until `held` closes.

    It is the `Job` that the node's kind is given.
    """

    def __init__(
        self,
        tx: Transaction,
        dispatch: Dispatch,
        held: ExitStack,
        now: datetime,
        shell_task_id: str | None = None,
        source: Source = Source.RUNNER,
    ) -> None:
        """The ledger is locked, so nothing here waits."""
        if dispatch.worker != Worker.COMMAND:
            raise wrong_kind(tx, dispatch)
        task = tasks.get(tx, dispatch.task_id)
        require_here(tx, task)
        dispatch = claims.claim(tx, dispatch, [], Source.RUNNER, now)
        self.task, self.map = task, maps.of(tx, task)
        self._as_claimed = families.as_placed(tx, task)
        self.node = self.map.nodes[dispatch.node]
        self.source = source
        self._kind = kind_of(self.node)
        self._result: Result | None = None
        self._tested = git.Checkout()
        self.dispatch = dispatch
        self._in_line = self._kind.only_runs_script
        script = self.node.text
        text, needs_slot = script or self._kind.label, self._kind.needs_slot(self.node)
        gate = Gate(self._no_command, text, in_line=self._in_line, needs_slot=needs_slot)
        self.gate = held.enter_context(closing(gate))
        self._entry = self.gate.entry = self.gate.register(tx, dispatch.id, shell_task_id, now)
        self.dispatch = dispatch._replace(
            lock_path=self._entry.lock_path, log_path=self._entry.log_path
        )
        dispatches.save_if_pending(tx, self.dispatch)
        if not self._entry.started_at:
            claims.set_activity(tx, self.dispatch, Activity.QUEUED, Source.RUNNER, now)

    def run(
        self, ledger: Ledger, audience: Audience, interrupted: Callable[[], bool], *, sweeps: bool
    ) -> Dispatch:
        """Carry out the work, and return the dispatch as it ended. A wait may not have ended."""
        self.ledger, self._audience, self._interrupted = ledger, audience, interrupted
        self._watch = Watch(ledger, self.dispatch, sweeps=sweeps)
        outcome = self._carry_out()
        return store_patiently(ledger, partial(self._settle, outcome) if outcome else self._leave)

    def _carry_out(self) -> Outcome | None:
        # A script's place is looked at later, when its slot has come.
        looks_now = not (self._kind.makes_worktree or self._kind.only_runs_script)
        if looks_now and (trouble := directory_error(self.task, self.ledger.location)):
            return not_started(self.dispatch, trouble)
        try:
            return self._kind.carry_out(self)
        except (Problem, OSError) as error:
            problem = as_problem(error)
            return failure(Reason.COMMAND_ERROR, one_line(problem.message), str(problem))

    @property
    def locks(self) -> list[int]:
        return self.gate.locks

    @property
    def exit_status(self) -> int | None:
        return self._result.status if self._result else None

    def rest(self, seconds: float, since: float) -> None:
        # Not a timer, which would stop while the machine sleeps. The clock may also be set back.
        while abs(time.time() - since) < seconds and not self.should_stop():
            time.sleep(POLL_SECONDS)

    def say(self, news: str) -> None:
        self._audience.say(news)

    def store(self, write: Callable[[Transaction, datetime], T]) -> T:
        return store_patiently(self.ledger, write)

    def should_stop(self) -> bool:
        return bool(self.gate.signalled) or self._interrupted() or self._watch.ended()

    @contextmanager
    def queued(self, what_comes: str) -> Iterator[None]:
        since = store_patiently(self.ledger, self._join_queue)
        yield
        store_patiently(self.ledger, partial(self._leave_queue, what_comes, since))

    def run_script(
        self,
        script: str,
        *,
        makes_byproducts: bool = False,
        locks: Sequence[int] = (),
        heading: str = "",
    ) -> Outcome:
        self._result = Result(None)
        if self._wait_for_slot(script):
            if trouble := directory_error(self.task, self.ledger.location):
                return not_started(self.dispatch, trouble)
            try:
                self.gate.command = self._command(script)
            except Problem as problem:
                return failure(Reason.COMMAND_ERROR, one_line(problem.message), str(problem))
            self._tested = git.inspect(self.gate.command.directory)
            worktree = self._placed.worktree if makes_byproducts and self._placed.branch else None
            with commit.noting_byproducts(worktree) if worktree else nullcontext():
                # A signal is passed on to the command, which may take its time over it.
                self._result = self.gate.run(
                    self._audience,
                    lambda: self._interrupted() or self._watch.ended(),
                    locks,
                    heading,
                )
        status = None if self.gate.signalled else self._result.status
        outcome = outcome_of_status(status, self._report(self._result, self._tested))
        last_line = self._result.tail.rpartition("\n")[2] or f"$ {self.gate.text}"
        return outcome._replace(gist=one_line(last_line))

    @property
    def _placed(self) -> Task:
        """With the worktree that it works in: its own, perhaps just made, or a parent's."""
        return self.task if self.task.branch else self._as_claimed

    @property
    def _no_command(self) -> Command:
        """The real one is made when its slot has come, from what its directory holds by then."""
        return Command([], self.task.directory, {})

    def _command(self, script: str) -> Command:
        environment = environment_for(self._placed, self.dispatch)
        is_check = script == self.node.text and self._kind.runs_a_check(self.node, self.map.vars)
        return task_command(script, self._placed, environment, is_check=is_check)

    def _wait_for_slot(self, script: str) -> bool:
        """Return False if it was stopped first."""
        wait = partial(self.gate.wait_for_slot, self._audience, self.should_stop)
        if self._in_line:  # since it was claimed, so its clock has yet to start
            self._in_line = False
            leave = partial(self._leave_queue, "a slot", None)
            return wait() and bool(self._entry.started_at or store_patiently(self.ledger, leave))
        self.gate.line_up(self._no_command, script)
        with self.queued("a slot") if self.gate.must_wait() else nullcontext():
            wait()
        return not self.should_stop()

    def _join_queue(self, tx: Transaction, now: datetime) -> datetime:
        dispatch = dispatches.lock(tx, self.dispatch.id)
        claims.set_activity(tx, dispatch, Activity.QUEUED, Source.RUNNER, now)
        return now

    def _leave_queue(
        self, what_came: str, since: datetime | None, tx: Transaction, now: datetime
    ) -> bool:
        dispatch = dispatches.lock(tx, self.dispatch.id)
        gave_up = self.gate.signalled or self._interrupted()
        if dispatch.activity == Activity.QUEUED and not gave_up:
            if since:
                dispatches.save_if_pending(tx, claims.restart_clock(dispatch, now - since))
            else:
                dispatches.save_if_pending(tx, claims.start_clock(dispatch, now))
                gates.mark_started(tx, self._entry.id, now)
            events.append(
                tx, dispatch, EventKind.WORKING, Source.RUNNER, now, f"it got {what_came}"
            )
        return dispatch.pending

    def _settle(self, outcome: Outcome, tx: Transaction, now: datetime) -> Dispatch:
        dispatch = dispatches.lock(tx, self.dispatch.id)
        status = self._result.status if self._result else int(outcome.verdict != PASS)
        gates.end_if_open(tx, self._entry.id, status, now)
        handoffs.set_tested(tx, dispatch.id, self._tested.commit, self._tested.dirty)
        if not settle(tx, dispatch, outcome, Source.RUNNER, now):
            keep_late(tx, dispatch, outcome.content or "", outcome.verdict, Source.RUNNER, now)
        return dispatches.get(tx, dispatch.id)

    def _leave(self, tx: Transaction, now: datetime) -> Dispatch:
        dispatch = dispatches.lock(tx, self.dispatch.id)
        gates.end_if_open(tx, self._entry.id, None, now)
        if dispatch.lock_path == self.dispatch.lock_path:
            claims.free_wait(tx, dispatch, "its gate was interrupted", Source.RUNNER, now)
        return dispatches.get(tx, dispatch.id)

    def _report(self, result: Result, tested: git.Checkout) -> str:
        ending = "Stopped" if result.status is None else f"Exit {result.status}"
        if tested.commit:
            ending += f" at commit {tested.commit}"
            ending += " with uncommitted changes" if tested.dirty else ""
        lines = (f"$ {self.gate.text}", result.tail, f"[{ending}. Log: {self._entry.log_path}]")
        return "\n".join(filter(None, lines))


def outcome_of_status(status: int | None, report: str) -> Outcome:
    if status is None:
        return failure(Reason.COMMAND_ERROR, "its gate was interrupted", report)
    if status in (126, 127):
        what = "could not start, or gave up" if status == 126 else "could not start"
        return failure(Reason.COMMAND_ERROR, f"the command {what} (exit {status})", report)
    if status in _FROM_OUTSIDE:
        detail = f"the command was killed by {_FROM_OUTSIDE[status].name}"
        return failure(Reason.COMMAND_ERROR, detail, report)
    return Outcome(FAIL if status else PASS, report, detail=f"exit {status}")
