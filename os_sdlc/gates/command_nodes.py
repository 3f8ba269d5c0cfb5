"""A gate that carries out a command's dispatch, and settles it."""

import signal
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial

from os_sdlc.gates.running import Audience, Gate, Result
from os_sdlc.gates.supervision import Watch, environment_for, store_patiently
from os_sdlc.ledger import dispatches, events, gates, handoffs, implementations
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import (
    FAIL,
    PASS,
    Activity,
    Dispatch,
    Outcome,
    Reason,
    Source,
    Worker,
    failure,
)
from os_sdlc.system import git
from os_sdlc.system.processes import Command
from os_sdlc.workflow import claims
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.machines import require_here
from os_sdlc.workflow.settling import keep_late, node_of, not_started, settle, wrong_kind
from os_sdlc.worktrees.checking import trouble_with_place

# A crash (SIGSEGV, SIGABRT) is the command's own failure. These come from someone else.
_FROM_OUTSIDE = {
    128 + each: each for each in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
}


class CommandJob:
    """Claims a locked dispatch. It counts as alive until `held` closes."""

    def __init__(
        self,
        tx: Transaction,
        dispatch: Dispatch,
        held: ExitStack,
        now: datetime,
        task_id: str | None = None,
    ) -> None:
        """The ledger is locked, so nothing here waits. `task_id` is `identity.current_task()`."""
        if dispatch.worker != Worker.COMMAND:
            raise wrong_kind(tx, dispatch)
        implementation = implementations.get(tx, dispatch.implementation_id)
        require_here(tx, implementation)
        dispatch = claims.claim(tx, dispatch, [], Source.RUNNER, now)
        self._implementation = implementation
        node = node_of(tx, dispatch)
        self._kind, script = kind_of(node), node.text
        self._result, self._tested = Result(None), git.Checkout()
        environment = environment_for(implementation, dispatch)
        command = Command(["/bin/sh", "-c", script], implementation.directory, environment)
        self.gate = held.enter_context(closing(Gate(command, script)))
        self._entry = self.gate.entry = self.gate.register(tx, dispatch.id, task_id, now)
        self.dispatch = dispatch._replace(
            lock_path=self._entry.lock_path, log_path=self._entry.log_path
        )
        dispatches.save_if_pending(tx, self.dispatch)
        if not self._entry.started_at:
            claims.set_activity(tx, self.dispatch, Activity.QUEUED, Source.RUNNER, now)

    def run(
        self, ledger: Ledger, audience: Audience, interrupted: Callable[[], bool], *, sweeps: bool
    ) -> Dispatch:
        """Carry out the work, and return the dispatch as it ended."""
        watch = Watch(ledger, self.dispatch, sweeps=sweeps)

        def should_stop() -> bool:
            return interrupted() or watch.ended()

        run_script = partial(self._run_script, ledger, audience, should_stop)
        outcome = self._kind.carry_out(ledger, self._implementation, run_script)
        return store_patiently(ledger, partial(self._settle, outcome))

    def _run_script(
        self, ledger: Ledger, audience: Audience, should_stop: Callable[[], bool]
    ) -> Outcome:
        if self.gate.wait_for_slot(audience, should_stop) and (
            self._entry.started_at or store_patiently(ledger, self._leave_queue)
        ):
            if trouble := trouble_with_place(self._implementation, ledger.location):
                return not_started(self.dispatch, trouble)
            self._tested = git.inspect(self.gate.command.directory)
            self._result = self.gate.run(audience, should_stop)
        status = None if self.gate.signalled else self._result.status
        return outcome_of_status(status, self._report(self._result, self._tested))

    def _leave_queue(self, tx: Transaction, now: datetime) -> bool:
        dispatch = dispatches.lock(tx, self.dispatch.id)
        if dispatch.activity == Activity.QUEUED:
            dispatches.save_if_pending(tx, claims.start_clock(dispatch, now))
            events.append(tx, dispatch, Activity.WORKING, Source.RUNNER, now, "it got a slot")
            gates.mark_started(tx, self._entry.id, now)
        return dispatch.pending

    def _settle(self, outcome: Outcome, tx: Transaction, now: datetime) -> Dispatch:
        dispatch = dispatches.lock(tx, self.dispatch.id)
        gates.end_if_open(tx, self._entry.id, self._result.status, now)
        handoffs.set_tested(tx, dispatch.id, self._tested.commit, self._tested.dirty)
        if not settle(tx, dispatch, outcome, Source.RUNNER, now):
            keep_late(tx, dispatch, outcome.content or "", outcome.verdict, Source.RUNNER, now)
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
        return failure(Reason.COMMAND_ERROR, f"the command could not start (exit {status})", report)
    if status in _FROM_OUTSIDE:
        detail = f"the command was killed by {_FROM_OUTSIDE[status].name}"
        return failure(Reason.COMMAND_ERROR, detail, report)
    return Outcome(FAIL if status else PASS, report, detail=f"exit {status}")
