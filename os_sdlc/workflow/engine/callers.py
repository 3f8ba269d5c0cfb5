"""Who gives a command, so that no agent approves its own work.

This guards against agents that overreach, not hostile ones: those could clear their environment.
"""

import os
import time
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts import DISPATCH, DISPATCHED_AT, identity
from os_sdlc.ledger import bindings, dispatches, families, gates
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Dispatch, Source, Task, Worker
from os_sdlc.system.locks import discard

_NOTE_SECONDS = 600  # a person may be asked to approve the command
_TITLES = {Source.PERSON: "a person", Source.RUNNER: "a command of a step"}
# A landing's check and hooks work for no one dispatch, so they are known by their gate's lock.
GATE_LOCK = "OS_SDLC_GATE_LOCK"
# The new one would decide what lands, and would run outside the sandbox of whoever chose it.
REPLACE_A_CHECK = "give a task another check, map or vars"


class Caller(NamedTuple):
    source: Source = Source.PERSON
    own: Dispatch | None = None  # the calling agent's dispatch, if we know it
    tasks: Set[int] = frozenset()  # that dispatch's task, with its parents and their children

    @property
    def title(self) -> str:
        return _TITLES.get(self.source, "an agent")

    @property
    def is_a_person(self) -> bool:
        """A person's own session with an agent counts as the person."""
        return self.source == Source.PERSON

    def require_a_person(self, what: str) -> None:
        if not self.is_a_person:
            message = f"{self.title} may not {what}: that needs a person"
            raise Problem("own_work", message, "say so in your handoff, and leave it to them")

    def is_at_work_on(self, task_id: int) -> bool:
        return task_id in self.tasks

    def may_steer(self, task_id: int, command: str) -> None:
        """Raise if this is an agent of that very task."""
        if self.own and self.is_at_work_on(task_id):
            raise _refusal(self.own, f"run {command} on its own task")

    def refusal_to_work_on(self, dispatch: Dispatch) -> Problem | None:
        if self.own and self.own.id != dispatch.id and self.is_at_work_on(dispatch.task_id):
            return _refusal(self.own, f"start or settle dispatch {dispatch.id} of the same task")
        return None


def _refusal(own: Dispatch, what: str) -> Problem:
    message = f"you are the agent of dispatch {own.id}, which may not {what}"
    remedy = "settle your own dispatch if you haven't, and end your turn; others do the rest"
    return Problem("own_work", message, remedy)


def identifying_variables() -> list[str]:
    return [DISPATCH, DISPATCHED_AT, *identity.variables()]


def identify(tx: Transaction, environment: Mapping[str, str]) -> Caller:
    own = own_dispatch(tx, environment, identity.agent_id(environment))
    return agent_of(tx, own) if own else Caller()


def own_dispatch(
    tx: Transaction, environment: Mapping[str, str], agent_id: str | None
) -> Dispatch | None:
    """A hook has its host's environment, so that too shows whether the runner started the host."""
    return launched_for(tx, environment) or bound_to(tx, agent_id)


def agent_of(tx: Transaction, own: Dispatch | None) -> Caller:
    tasks = families.family_of(tx, own.task_id) if own else frozenset()
    return Caller(Source.AGENT, own, tasks)


def identify_steering(tx: Transaction, environment: Mapping[str, str], command: str) -> Caller:
    """As `identify`, for a person's command, of which a hook may have left a note."""
    caller = identify(tx, environment)
    if caller.is_a_person and _is_in_a_step(tx, environment):
        caller = Caller(Source.RUNNER)
    for _, each in identity.identities(environment):
        if each.agent_id or not each.session_id:
            continue  # a note is needed only where the shell names no agent
        with suppress(OSError):
            note = _note(tx.location, each.session_id, command)
            is_fresh = time.time() - os.path.getmtime(note) < _NOTE_SECONDS
            os.unlink(note)
            return caller._replace(source=Source.AGENT) if is_fresh else caller
    return caller


def _is_in_a_step(tx: Transaction, environment: Mapping[str, str]) -> bool:
    lock = environment.get(GATE_LOCK)
    is_in_a_landing = lock and any(each.lock_path == lock for each in gates.unended_here(tx))
    return bool(is_in_a_landing or launched_for(tx, environment, Worker.COMMAND))


def launched_for(
    tx: Transaction, environment: Mapping[str, str], worker: Worker = Worker.AGENT
) -> Dispatch | None:
    """The dispatch for which the runner started this process, or one of its ancestors."""
    id = environment.get(DISPATCH, "")
    dispatch = dispatches.find(tx, int(id)) if id.isdecimal() else None
    if not (dispatch and dispatch.worker == worker and dispatch.is_supervised):
        return None
    ours = variables_for(dispatch)[DISPATCHED_AT]
    return dispatch if environment.get(DISPATCHED_AT, ours) == ours else None


def variables_for(dispatch: Dispatch) -> dict[str, str]:
    return {DISPATCH: str(dispatch.id), DISPATCHED_AT: f"{dispatch.created_at.timestamp():.6f}"}


def bound_to(tx: Transaction, agent_id: str | None) -> Dispatch | None:
    if not (binding := bindings.of_agent(tx, agent_id) if agent_id else None):
        return None
    dispatch = dispatches.get(tx, binding.dispatch_id)
    # A person's own session may do a step, and is theirs again afterwards.
    return dispatch if dispatch.pending or binding.agent_id != binding.session_id else None


def note_who_calls(location: Location, session_id: str, command: str, *, by_agent: bool) -> None:
    """A subagent's shell doesn't show who it is, so its hook tells the command that follows."""
    note = _note(location, session_id, command)
    if not by_agent:
        discard(note)
        return
    with suppress(OSError):
        location.subfolder("hooks")
        open(note, "w").close()


def _note(location: Location, session_id: str, command: str) -> str:
    return os.path.join(location.path_of("hooks"), f"call.{session_id.replace('/', '')}.{command}")


def require_here(tx: Transaction, task: Task) -> None:
    if not tx.location.is_home_of(task):
        message = f"task {task.id} works on the machine {task.machine}"
        move = tx.location.command("resume", task.id, "--dir", ".")
        raise Problem("other_machine", message, f"run this there, or move it here: {move}")
