"""What hooks hold an agent to, at its tool calls and at the end of its turn.

An agent whose dispatch was reaped or cancelled may only hand in what it has. No agent may end its
turn while a gate that it started still runs.
"""

import os
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from os_sdlc.hosts.events import Agent, BackgroundCommand, Reply, UsingTool
from os_sdlc.ledger import bindings, gates, location, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Dispatch, Source
from os_sdlc.system.locks import is_held
from os_sdlc.text import one_line
from os_sdlc.workflow.engine import callers
from os_sdlc.workflow.steering.notes import undelivered
from os_sdlc.workflow.steps.explain import how_to_settle

# A host that reports background commands overrides a hook after this many refusals. For the
# others, we count.
MAX_REFUSALS = 8


def cut_off_from(tx: Transaction, agent: Agent) -> Dispatch | None:
    """The dispatch for which the agent is fenced. A person's own session has none."""
    own = callers.own_dispatch(tx, os.environ, agent.id)
    return own if own and own.may_still_work else None


def check_tool(tx: Transaction, event: UsingTool) -> Reply | None:
    if not (dispatch := cut_off_from(tx, event.agent)):
        return None
    handoff = os.path.realpath(f"{tx.location.path_of('handoffs')}/{dispatch.id}.md")
    if _only_hands_in(event, dispatch, handoff):
        return None
    directory = tasks.get(tx, dispatch.task_id).directory
    how = how_to_settle(tx.location.seen_from(directory), dispatch, node_of(tx, dispatch))
    # A plain denial. Some hosts could end the agent at once, but that would lose its handoff.
    text = (
        f"os-sdlc: dispatch {dispatch.id} has ended ({dispatch.reason}), so your tools are off. "
        "Do no more work. If you haven't, hand in what you did and what is left: it is kept. "
        f"Run nothing else with that command, and then end your turn.\n\n{how}"
    )
    return Reply(text, refuses=True)


def _only_hands_in(event: UsingTool, dispatch: Dispatch, handoff: str) -> bool:
    from os_sdlc.system.shell import lone_command

    def is_handoff(path: str) -> bool:
        return "\0" not in path and os.path.realpath(os.path.join(event.directory, path)) == handoff

    if event.files:
        return all(map(is_handoff, event.files))
    if not (command := lone_command(event.command)) or not all(map(is_handoff, command.outputs)):
        return False
    program, *arguments = command.words
    if program == "cat":
        return bool(command.outputs) and not arguments
    settles = [[verb, str(dispatch.id)] for verb in ("subagent-stop", "subagent_stop")]
    return os.path.basename(program) == "os-sdlc" and arguments[:2] in settles


def mark_if_launched(tx: Transaction, agent: Agent) -> None:
    """A new subagent may not show whose it is until its first tool call, so look at that call."""
    launches = bindings.unrelayed(tx, agent.session_id) if agent.is_subagent else []
    if any(each.launch_id and not each.agent_id for each in launches):
        location.mark_agent(tx.location, agent.id)


def mark_if_ours(tx: Transaction, agent: Agent) -> Dispatch | None:
    """Mark the agent if it works or is fenced, and return its dispatch. Otherwise unmark it."""
    own = callers.bound_to(tx, agent.id)
    if own and (own.pending or own.may_still_work):
        location.mark_agent(tx.location, agent.id)
        return own
    location.unmark_agent(tx.location, agent.id)
    return None


def give_notes(tx: Transaction, agent: Agent, now: datetime) -> Reply | None:
    if not (own := mark_if_ours(tx, agent)):
        return None
    text = undelivered(tx, own, Source.HOOK, now)
    return Reply(text) if text else None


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


def gates_in_background(tx: Transaction, running: BackgroundCommand) -> list[OpenGate]:
    from os_sdlc.system.shell import invocations

    # Trust the ledger over the command's text: a gate may be hidden in a Makefile, or have died.
    if known := gates.of_shell_task(tx, running.id):
        return [OpenGate(running.command, each) for each in known if _alive(each)]
    runs_one = any(
        call[0] == "gate" and call[1:2] != ["--help"] for call in invocations(running.command)
    )
    return [OpenGate(running.command, None)] if runs_one else []


def _is_ours_to_count(record: GateRecord) -> bool:
    return bool(record.thread_id or not record.shell_task_id)


def refuse_stop(tx: Transaction, open_gates: Sequence[OpenGate]) -> str | None:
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
