"""Steps: what the orchestrator is to do now."""

from collections.abc import Iterable
from datetime import datetime

from os_sdlc.hosts.marker import marker
from os_sdlc.ledger import dispatches, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    Action,
    Activity,
    Dispatch,
    Implementation,
    ImplementationState,
    Node,
    Reason,
    Worker,
)
from os_sdlc.model.phrases import why_in_words
from os_sdlc.model.steps import DispatchRef, Step
from os_sdlc.text import time_or_none
from os_sdlc.workflow.choices import answer_commands
from os_sdlc.workflow.explaining import why

FOR_THE_ORCHESTRATOR = (Action.DISPATCH, Action.RUN_GATE)


def action_of(dispatch: Dispatch, now: datetime) -> Action:
    if dispatch.worker == Worker.PERSON:
        return Action.AWAIT_HUMAN
    if dispatch.taken(now):
        return Action.AWAIT_COMPLETION
    return Action.RUN_GATE if dispatch.worker == Worker.COMMAND else Action.DISPATCH


def steps_of(tx: Transaction, implementation: Implementation, now: datetime) -> list[Step]:
    """A step for each open dispatch, or else the closing step.

    A closing step is complete only after `with_work_location`, which runs git.
    """
    recent = dispatches.leading_up_to(tx, implementation)
    if implementation.active:
        nodes = maps.of(tx, implementation).nodes
        pending = (each for each in recent if each.pending)
        found = [_open_step(tx, implementation, each, nodes[each.node], now) for each in pending]
    else:
        found = [_closing_step(tx, implementation)]
    if stop_first := [each.id for each in recent if may_still_work(each)]:
        listed = ", ".join(map(str, stop_first))
        warning = f"First stop the agent of dispatch {listed}, if it runs: it may still be editing."
        for step in found:
            step.update(
                {"stop_first": stop_first, "instruction": f"{warning} {step['instruction']}"}
            )
    return found


def may_still_work(dispatch: Dispatch) -> bool:
    cut_off = dispatch.reason in (Reason.DEADLINE_EXCEEDED, Reason.CANCELLED)
    return cut_off and dispatch.worker == Worker.AGENT


def _bare_step(implementation: Implementation, action: str) -> Step:
    return {
        "implementation_id": implementation.id,
        "action": str(action),
        "dispatch_id": None,
        "node": None,
        "agent": None,
        "host": None,
        "model": None,
        "directory": implementation.directory,
        "stop_first": [],
        "deadline_at": None,
        "instruction": "",
        "prompt": None,
        "command": None,
        "implementation_state": str(implementation.state),
    }


def _open_step(
    tx: Transaction,
    implementation: Implementation,
    dispatch: Dispatch,
    node: Node,
    now: datetime,
) -> Step:
    command = tx.location.command
    action = action_of(dispatch, now)
    step: Step = {**_bare_step(implementation, action), **dispatch_ref(dispatch)}
    step.update({"agent": node.agent, "host": node.host, "model": node.model})
    if action == Action.DISPATCH:
        # The agent may begin in the work's own directory, which may have another ledger.
        start = tx.location.seen_from(implementation.directory).command(
            "subagent-start", dispatch.id
        )
        model = f" on the model {node.model}" if node.model else ""
        instruction = f"Start a {node.agent or 'general-purpose'} subagent{model} with this prompt."
        if node.host:
            step["command"] = command("run", "--dispatch", dispatch.id)
            instruction += f" If you are not {node.host}, run `{step['command']}` instead."
        prompt = f"{marker(dispatch.id)}\nRun `{start}` and follow the brief that it prints."
        return {**step, "instruction": instruction, "prompt": prompt}
    if action == Action.RUN_GATE:
        gate = command("gate", "--dispatch", dispatch.id)
        instruction = f"Run `{gate}` and wait for it to end. It prints the next step."
        return {**step, "instruction": instruction, "command": gate}
    if action == Action.AWAIT_HUMAN:
        answers = answer_commands(tx.location, dispatch, node)
        deciding = why(tx, implementation, [dispatch])
        instruction = (
            f'{why_in_words(deciding)} Ask the person, and do not answer for them: "{node.text}" '
            f"They choose one of these, and may add a --note: `{'`, `'.join(answers)}`."
        ).lstrip()
        return {
            **step,
            "instruction": instruction,
            "question": node.text,
            "verdicts": node.verdicts,
            "commands": answers,
            "why": deciding,
        }
    wait = command("next-step", "--wait")
    prompted = dispatch.activity == Activity.NEEDS_RESPONSE
    doing = "It waits at a permission prompt: tell the person. " if prompted else ""
    return {**step, "instruction": f"{doing}Its worker has started. To wait for it, run `{wait}`."}


def _closing_step(tx: Transaction, implementation: Implementation) -> Step:
    deciding = why(tx, implementation)
    verb = {"complete": "is complete", "failed": "failed", "cancelled": "was cancelled"}
    parts = [
        f"Implementation {implementation.id} {verb[implementation.state]}.",
        why_in_words(deciding),
    ]
    if implementation.state != ImplementationState.COMPLETE:
        resume = tx.location.command("resume", implementation.id)
        parts.append(f"A person can go on with `{resume}`.")
    return {
        **_bare_step(implementation, implementation.state),
        "instruction": " ".join(filter(None, parts)),
        "why": deciding,
        "branch": implementation.branch,
        "repository": implementation.repository,
        "machine": None if tx.location.is_home_of(implementation) else implementation.machine,
        "uncommitted": None,
    }


def with_work_location(
    steps: Iterable[Step], caller_directory: str, *, compare: bool = True
) -> list[Step]:
    """The same steps, where each closing one says where its work is. This may run git."""
    placed = [step.copy() for step in steps]
    closing = [
        each for each in placed if each["implementation_state"] != ImplementationState.ACTIVE
    ]
    if not closing:
        return placed
    from os_sdlc.workflow.work_location import RecordedPlace, locate_work

    places = [
        RecordedPlace(each["directory"], each["branch"], each["repository"], each["machine"])
        for each in closing
    ]
    located = locate_work(places, caller_directory, compare=compare)
    for step, work in zip(closing, located, strict=True):
        step["branch"], step["uncommitted"] = work["branch"], work["uncommitted"]
        step["work_location"] = work
        step["instruction"] += f" {work['summary']}"
    return placed


def dispatch_ref(dispatch: Dispatch) -> DispatchRef:
    return {
        "dispatch_id": dispatch.id,
        "implementation_id": dispatch.implementation_id,
        "node": dispatch.node,
        "deadline_at": time_or_none(dispatch.deadline_at),
    }
