"""Fencing: an agent whose dispatch was reaped or cancelled may only hand in what it has."""

import os

from os_sdlc.hosts.events import Agent, Reply, UsingTool
from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Dispatch
from os_sdlc.workflow import callers


def cut_off_from(tx: Transaction, agent: Agent) -> Dispatch | None:
    """The dispatch for which the agent is fenced. A person's own session has none."""
    own = callers.launched_for(tx, os.environ) or callers.bound_to(tx, agent.id)
    return own if own and own.may_still_work else None


def check_tool(tx: Transaction, event: UsingTool) -> Reply | None:
    if not (dispatch := cut_off_from(tx, event.agent)):
        return None
    handoff = os.path.realpath(f"{tx.location.path_of('handoffs')}/{dispatch.id}.md")
    if _only_hands_in(event, dispatch, handoff):
        return None
    from os_sdlc.workflow.choices import how_to_settle

    directory = implementations.get(tx, dispatch.implementation_id).directory
    how = how_to_settle(tx.location.seen_from(directory), dispatch, node_of(tx, dispatch))
    # A plain denial. Some hosts could end the agent at once, but that would lose its handoff.
    text = (
        f"os-sdlc: dispatch {dispatch.id} has ended ({dispatch.reason}), so your tools are off. "
        "Do no more work. If you haven't, hand in what you did and what is left: it is kept. "
        f"Run nothing else with that command, and then end your turn.\n\n{how}"
    )
    return Reply(text, refuses=True)


def _only_hands_in(event: UsingTool, dispatch: Dispatch, handoff: str) -> bool:
    from os_sdlc.system.plain_commands import lone_command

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
