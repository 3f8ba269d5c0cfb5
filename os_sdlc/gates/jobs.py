"""Jobs: work of many scripts in one gate, such as a landing, or a command's dispatch."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from datetime import datetime
from functools import partial
from typing import TypeVar

from os_sdlc.errors import Problem, as_problem
from os_sdlc.gates.running import Gate, Result
from os_sdlc.gates.scripts import (
    checkout_environment,
    dispatch_variables,
    environment_for,
    script_command,
    task_command,
    task_variables,
)
from os_sdlc.gates.supervision import Watch, patiently, store_patiently
from os_sdlc.hosts import identity
from os_sdlc.ledger import dispatches, events, families, gates, handoffs, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.gates import GateRecord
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
from os_sdlc.model.observer import Observer
from os_sdlc.model.phrases import WAITS_FOR_REVIEW
from os_sdlc.system import git
from os_sdlc.system.logs import Log, privately
from os_sdlc.system.processes import POLL_SECONDS, Command
from os_sdlc.text import hide, one_line
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.engine.callers import GATE_LOCK, require_here
from os_sdlc.workflow.engine.notifications import alert
from os_sdlc.workflow.engine.refusals import wrong_kind
from os_sdlc.workflow.engine.settle import not_started, settle
from os_sdlc.workflow.handoffs.late import keep_late
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.kinds.base import RUN_HEADING, Script
from os_sdlc.worktrees.byproducts import noting_byproducts
from os_sdlc.worktrees.registry import directory_error

T = TypeVar("T")

_CANT_START = (126, 127)
# A crash (SIGSEGV, SIGABRT) is the command's own failure. These come from someone else.
_FROM_OUTSIDE = {
    128 + each: each for each in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
}


class GateJob:
    """The `Job` of work that belongs to no dispatch. That protocol explains each part."""

    ledger: Ledger

    def __init__(self, gate: Gate, record: GateRecord, source: Source) -> None:
        gate.entry = record
        self.gate, self.gate_id, self.source = gate, record.id, source
        self._lock_path = record.lock_path
        self.has_succeeded = False  # it is the gate's exit status
        self.logs: list[str] = []

    def attend(
        self, ledger: Ledger, observer: Observer, interrupted: Callable[[], bool], watch: Watch
    ) -> None:
        self.ledger, self._observer, self._watch = ledger, observer, watch
        self._interrupted = interrupted

    @property
    def locks(self) -> list[int]:
        return self.gate.locks

    def say(self, news: str) -> None:
        self._observer.say(news)

    def should_stop(self) -> bool:
        return bool(self.gate.signalled) or self._should_stop_command()

    def _should_stop_command(self) -> bool:
        """Not for a signal: that is passed on to the command, which may take its time over it."""
        return self._interrupted() or self._watch.ended()

    def store(self, write: Callable[[Transaction, datetime], T]) -> T:
        return store_patiently(self.ledger, write)

    def read(self, look: Callable[[Transaction, datetime], T]) -> T:
        def attempt() -> T:
            now = self.ledger.now()
            with self.ledger.reading() as tx:
                return look(tx, now)

        return patiently(attempt)

    def queued(self, what_comes: str) -> AbstractContextManager[None]:
        return nullcontext()  # it has no deadline

    def restart_deadline(self) -> None:
        return

    @contextmanager
    def slot(self, purpose: str) -> Iterator[None]:
        self.gate.line_up(purpose)
        try:
            with self.queued("a slot") if self.gate.must_wait() else nullcontext():
                self.gate.wait_for_slot(self._observer, self.should_stop)
            yield
        finally:
            self.gate.give_up_slot()

    def new_log(self) -> str:
        self.ledger.location.subfolder("logs")
        self.logs.append(f"{self.gate.log_path.removesuffix('.log')}-run-{len(self.logs) + 1}.log")
        return self.logs[-1]

    def add_to_log(self, text: str, also: str | None = None) -> None:
        hidden = hide(text, self.ledger.location.values_to_hide())
        for path in filter(None, (self.gate.log_path, also)):
            with suppress(OSError):
                self.ledger.location.subfolder("logs")
                with open(path, "ab", opener=privately) as log:
                    log.write(f"{hidden}\n".encode(errors="backslashreplace"))

    def variables_of(self, task: Task) -> dict[str, str]:
        return task_variables(task)

    def environment_of(self, script: Script) -> dict[str, str]:
        inherited = checkout_environment(script.main_checkout, script.checkout, script.directory)
        return {**inherited, **script.variables, GATE_LOCK: self._lock_path}

    def run_in(
        self, script: Script, log: str, locks: Sequence[int] = (), seconds: float | None = None
    ) -> Outcome | None:
        if self.should_stop():
            return outcome_of_status(None, "")
        self.gate.text, began = script.text, time.monotonic()
        self.gate.command = script_command(
            script.text,
            script.directory,
            self.environment_of(script),
            is_check=script.is_check,
            main_checkout=script.main_checkout,
            checkout=script.checkout,
        )

        def is_too_slow() -> bool:
            return seconds is not None and time.monotonic() - began > seconds

        heading = f"{RUN_HEADING}{script.title}: {one_line(script.text)}"
        with _log_or_nothing(log) as own:
            own.add(f"{heading}\n".encode(errors="replace"))
            result = self.gate.run(
                self._observer,
                lambda: self._should_stop_command() or is_too_slow(),
                locks,
                heading,
                own,
            )
        if result.status is None and is_too_slow():
            return None
        if result.status in _CANT_START:  # the task may be to blame, which the base's run will show
            return Outcome(FAIL, result.tail, detail=f"exit {result.status}")
        return outcome_of_status(None if self.gate.signalled else result.status, result.tail)


def _log_or_nothing(path: str) -> Log:
    try:
        return Log(path, append=True)
    except OSError:  # a full disk must not change a check's verdict
        return Log(os.devnull)


@contextmanager
def job_in_a_gate(
    ledger: Ledger,
    title: str,
    directory: str,
    source: Source,
    observer: Observer,
    interrupted: Callable[[], bool] = lambda: False,
) -> Iterator[GateJob]:
    shell_task_id = identity.current_task()
    with closing(Gate(Command([], directory, {}), title, in_line=False)) as gate:
        record = store_patiently(
            ledger, lambda tx, now: gate.register(tx, None, shell_task_id, now)
        )
        job = GateJob(gate, record, source)
        job.attend(ledger, observer, interrupted, Watch(ledger, None, sweeps=False))
        try:
            yield job
        finally:
            status = None if job.should_stop() else int(not job.has_succeeded)
            job.store(lambda tx, now: gates.end_if_open(tx, record.id, status, now))


class CommandJob(GateJob):
    """The `NodeJob` of a locked dispatch, which it claims. It is alive until `held` closes."""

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
        self._kind = kind_of(self.node)
        self._result: Result | None = None
        self.tested = git.Checkout()
        self._in_line = self._kind.only_runs_script
        text, needs_slot = self.node.text or self._kind.label, self._kind.needs_slot(self.node)
        # The real command is made when its slot has come, from what its directory holds by then.
        command = Command([], task.directory, {})
        gate = Gate(command, text, in_line=self._in_line, needs_slot=needs_slot)
        self._entry = held.enter_context(closing(gate)).register(
            tx, dispatch.id, shell_task_id, now
        )
        super().__init__(gate, self._entry, source)
        self._runs = 0
        self.awaits_people = False  # as this job has seen for itself
        self.dispatch = dispatch._replace(
            lock_path=self._entry.lock_path, log_path=self._entry.log_path
        )
        dispatches.save_if_pending(tx, self.dispatch)
        if not self._entry.started_at:
            claims.set_activity(tx, self.dispatch, Activity.QUEUED, Source.RUNNER, now)

    def run(
        self, ledger: Ledger, observer: Observer, interrupted: Callable[[], bool], *, sweeps: bool
    ) -> Dispatch:
        """Carry out the work, and return the dispatch as it ended. A wait may not have ended."""
        self.attend(ledger, observer, interrupted, Watch(ledger, self.dispatch, sweeps=sweeps))
        outcome = self._carry_out()
        return self.store(partial(self._settle, outcome) if outcome else self._leave)

    def _carry_out(self) -> Outcome | None:
        # A script's place is looked at later, when its slot has come.
        looks_now = not (self._kind.makes_worktree or self._kind.only_runs_script)
        if looks_now and (trouble := directory_error(self.task, self.ledger.location)):
            return not_started(self.dispatch, trouble)
        try:
            return self._kind.carry_out(self)
        except (Problem, OSError) as error:
            return _outcome_of_problem(as_problem(error))

    @property
    def exit_status(self) -> int | None:
        return self._result.status if self._result else None

    def rest(self, seconds: float, since: float) -> None:
        # Not a timer, which would stop while the machine sleeps. The clock may also be set back.
        while abs(time.time() - since) < seconds and not self.should_stop():
            time.sleep(POLL_SECONDS)

    def await_people(self, only_them: bool) -> None:
        if only_them != self.read(lambda tx, _: dispatches.get(tx, self.dispatch.id).awaits_people):
            self.store(partial(self._set_deadline_for, only_them))
        self.awaits_people = only_them

    def _set_deadline_for(self, people: bool, tx: Transaction, now: datetime) -> None:
        if not (dispatch := dispatches.lock(tx, self.dispatch.id)).pending:
            return
        if people:
            dispatches.save_if_pending(tx, dispatch._replace(deadline_at=None))
            alert(tx, dispatch.task_id, "needs_response", dispatch, WAITS_FOR_REVIEW)
        else:
            dispatches.save_if_pending(tx, claims.with_a_new_deadline(dispatch, now))
        detail = "only people are awaited, with no deadline" if people else "it has a new deadline"
        events.append(tx, dispatch, EventKind.PULL_REQUEST, Source.RUNNER, now, detail)

    def variables_of(self, task: Task) -> dict[str, str]:
        placed = self._placed if task.id == self.task.id else task
        return {**task_variables(placed), **dispatch_variables(self.dispatch)}

    def restart_deadline(self) -> None:
        self._runs += 1
        if self._runs > 1:
            self.store(self._restart_deadline)

    def _restart_deadline(self, tx: Transaction, now: datetime) -> None:
        if (dispatch := dispatches.lock(tx, self.dispatch.id)).pending:
            dispatches.save_if_pending(tx, claims.with_a_new_deadline(dispatch, now))
            detail = "on another run of the check, with a new deadline"
            events.append(tx, dispatch, EventKind.WORKING, Source.RUNNER, now, detail)

    @contextmanager
    def queued(self, what_comes: str) -> Iterator[None]:
        since = self.store(self._join_queue)
        yield
        self.store(partial(self._leave_queue, what_comes, since))

    def run_script(
        self, script: str, *, makes_byproducts: bool = False, heading: str = ""
    ) -> Outcome:
        self._result = Result(None)
        with self._slot_for(script):
            if not self.should_stop() and (refusal := self._run(script, makes_byproducts, heading)):
                return refusal
        status = None if self.gate.signalled else self._result.status
        outcome = outcome_of_status(status, self._report(self._result, self.tested))
        last_line = self._result.tail.rpartition("\n")[2] or f"$ {self.gate.text}"
        return outcome._replace(gist=one_line(last_line))

    def _run(self, script: str, makes_byproducts: bool, heading: str) -> Outcome | None:
        """Return an outcome only if it could not be started."""
        if trouble := directory_error(self.task, self.ledger.location):
            return not_started(self.dispatch, trouble)
        try:
            self.gate.command = self._command(script)
        except Problem as problem:
            return _outcome_of_problem(problem)
        self.tested = git.inspect(self.gate.command.directory)
        worktree = self._placed.worktree if makes_byproducts and self._placed.branch else None
        with noting_byproducts(worktree) if worktree else nullcontext():
            self._result = self.gate.run(self._observer, self._should_stop_command, (), heading)
        return None

    @property
    def _placed(self) -> Task:
        """With the worktree that it works in: its own, perhaps just made, or a parent's."""
        return self.task if self.task.branch else self._as_claimed

    def _command(self, script: str) -> Command:
        environment = environment_for(self._placed, self.dispatch)
        is_check = script == self.node.text and self._kind.runs_a_check(self.node, self.map.vars)
        return task_command(script, self._placed, environment, is_check=is_check)

    @contextmanager
    def _slot_for(self, script: str) -> Iterator[None]:
        if not self._in_line:
            with self.slot(script):
                yield
            return
        # It took its place in line when it was claimed, and its clock starts with its slot.
        self._in_line = False
        try:
            has_a_slot = self.gate.wait_for_slot(self._observer, self.should_stop)
            if has_a_slot and not self._entry.started_at:
                self.store(partial(self._leave_queue, "a slot", None))
                self._watch.look_soon()  # its dispatch may have ended while it waited
            yield
        finally:
            self.gate.give_up_slot()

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
                dispatches.save_if_pending(tx, claims.resume_clock(dispatch, now - since))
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
        handoffs.set_tested(tx, dispatch.id, self.tested.commit, self.tested.dirty)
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


def _outcome_of_problem(problem: Problem) -> Outcome:
    return failure(Reason.COMMAND_ERROR, one_line(problem.message), str(problem))


def outcome_of_status(status: int | None, report: str) -> Outcome:
    if status is None:
        return failure(Reason.COMMAND_ERROR, "its gate was interrupted", report)
    if status in _CANT_START:
        what = "could not start, or gave up" if status == 126 else "could not start"
        return failure(Reason.COMMAND_ERROR, f"the command {what} (exit {status})", report)
    if status in _FROM_OUTSIDE:
        detail = f"the command was killed by {_FROM_OUTSIDE[status].name}"
        return failure(Reason.COMMAND_ERROR, detail, report)
    return Outcome(FAIL if status else PASS, report, detail=f"exit {status}")
