"""The stop guard: an agent may not end its turn while a gate that it started still runs."""

from collections.abc import Sequence

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.hosts.events import BackgroundCommand
from os_sdlc.ledger import gates
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.system.locks import is_held
from os_sdlc.text import one_line

# A host that reports tasks overrides a hook after this many refusals. For the others, we count.
MAX_REFUSALS = 8


class OpenGate(NamedTuple):
    command: str
    record: GateRecord | None  # none if it has not reached the ledger yet


def _alive(record: GateRecord) -> bool:
    return record.ended_at is None and is_held(record.lock_path)


def gates_of_thread(tx: Transaction, thread_id: str) -> list[OpenGate]:
    own = (each for each in gates.unended_here(tx) if each.thread_id == thread_id)
    return [OpenGate(each.command, each) for each in own if _alive(each)]


def gates_of_dispatch(tx: Transaction, dispatch_id: int) -> list[OpenGate]:
    own = (each for each in gates.unended_here(tx) if each.agent_dispatch_id == dispatch_id)
    return [OpenGate(each.command, each) for each in own if _alive(each)]


def gates_in_tasks(tx: Transaction, tasks: Sequence[BackgroundCommand]) -> list[OpenGate]:
    return [gate for task in tasks for gate in _gates_in(tx, task)]


def _gates_in(tx: Transaction, task: BackgroundCommand) -> list[OpenGate]:
    from os_sdlc.system.shell import invocations

    # Trust the ledger over the task's text: a gate may be hidden in a Makefile, or have died.
    if known := gates.of_task(tx, task.id):
        return [OpenGate(task.command, each) for each in known if _alive(each)]
    runs_one = any(
        call[0] == "gate" and call[1:2] != ["--help"] for call in invocations(task.command)
    )
    return [OpenGate(task.command, None)] if runs_one else []


def _is_ours_to_count(record: GateRecord) -> bool:
    return bool(record.thread_id or not record.task_id)


def refuse(tx: Transaction, open_gates: Sequence[OpenGate]) -> str | None:
    """Count a refusal, and return its words. None if the stop may pass."""
    counted = [each.record for each in open_gates if each.record and _is_ours_to_count(each.record)]
    if sum(record.refusals >= MAX_REFUSALS for record in counted) == len(open_gates):
        return None
    for each in counted:
        gates.count_refusal(tx, each.id)
    lines = ["You can't stop yet: a check that you started is still running, and would be lost."]
    for command, record in open_gates:
        wait = tx.location.command("gate", "--wait", *([record.id] if record else []))
        lines.append(f"- `{one_line(command, 200)}`: block on it with `{wait}`")
    lines.append("Run that in the foreground, read the result, and then finish your work.")
    return "\n".join(lines)
