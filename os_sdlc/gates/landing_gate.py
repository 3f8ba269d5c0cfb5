"""The gate of a landing that belongs to no dispatch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import TypeVar

from os_sdlc.errors import Problem
from os_sdlc.gates.command_nodes import outcome_of_status
from os_sdlc.gates.running import Audience, Gate
from os_sdlc.gates.scripts import task_command, task_environment
from os_sdlc.gates.supervision import store_patiently
from os_sdlc.ledger import gates
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Outcome, Reason, Task, failure
from os_sdlc.system.enclosing_gate import is_inside_a_gate
from os_sdlc.system.processes import Command
from os_sdlc.workflow.landing import policy
from os_sdlc.worktrees.landing.results import Blocked, Landing, Result

T = TypeVar("T")


class LandingGate:
    """It is to the `land` command what a `CommandJob` is to the node."""

    def __init__(self, ledger: Ledger, task: Task, audience: Audience) -> None:
        self.ledger = ledger
        self._task, self._audience = task, audience
        self.gate = Gate(Command([], task.directory, {}), f"land {task.id}", in_line=False)

    def land(self, request: policy.Request, host_task: str | None) -> Landing:
        """`host_task` is `identity.current_task()`."""
        entry = self.store(lambda tx, now: self.gate.register(tx, None, host_task, now))
        self.gate.entry, self._check = entry, request.check
        ended = policy.land(request, self)
        status = int(ended.result not in (Result.LANDED, Result.NOTHING))
        self.store(lambda tx, now: gates.end_if_open(tx, entry.id, status, now))
        return ended

    @property
    def locks(self) -> list[int]:
        return self.gate.locks

    def run_script(self, script: str, *, locks: Sequence[int] = ()) -> Outcome:
        try:
            self.gate.line_up(self._command(script), script)
        except Problem as problem:
            return failure(Reason.COMMAND_ERROR, problem.message, str(problem))
        if not self.gate.wait_for_slot(self._audience, self.should_stop):
            return outcome_of_status(None, "")
        self.say(f"task {self._task.id}: running {script}")
        result = self.gate.run(self._audience, lambda: False, locks)
        return outcome_of_status(None if self.gate.signalled else result.status, result.tail)

    def queued(self, what_comes: str) -> AbstractContextManager[None]:
        if is_inside_a_gate():
            message = "another landing is under way, and may need the slot of the gate around this"
            raise Blocked(message, "run `land` by itself: it is a gate already")
        return nullcontext()  # it has no deadline

    def should_stop(self) -> bool:
        return bool(self.gate.signalled)

    def say(self, news: str) -> None:
        self._audience.say(news)

    def store(self, write: Callable[[Transaction, datetime], T]) -> T:
        return store_patiently(self.ledger, write)

    def _command(self, script: str) -> Command:
        environment = task_environment(self._task)
        return task_command(script, self._task, environment, is_check=script == self._check)
