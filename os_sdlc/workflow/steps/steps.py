"""Steps: what the orchestrator is to do now."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import cast

from os_sdlc.hosts.identity import marker
from os_sdlc.ledger import dependencies, dispatches, families, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import Predecessor, waiting
from os_sdlc.model import (
    Action,
    Activity,
    Dispatch,
    Node,
    Task,
    TaskState,
    Worker,
)
from os_sdlc.model.phrases import WAITS_FOR_REVIEW, children_in_words, tasks_in_words, why_in_words
from os_sdlc.model.replies import DispatchRef, Step, TaskFields
from os_sdlc.text import one_line, time_or_none, timestamp
from os_sdlc.workflow.kinds import only_waits
from os_sdlc.workflow.scheduling.scheduler import is_paused
from os_sdlc.workflow.steps.explain import open_questions, why
from os_sdlc.workflow.steps.needs import (
    at_an_agents_question,
    at_question,
    resume_command,
    unpause_command,
    while_waiting,
)
from os_sdlc.workflow.steps.work_summary import Review, add_reports, review_of, why_not_landed

FOR_THE_ORCHESTRATOR = (Action.DISPATCH, Action.RUN_GATE)
_QUESTION_CHARACTERS = 2_000  # of an agent's, in an instruction


def action_of(dispatch: Dispatch, now: datetime) -> Action:
    if dispatch.worker == Worker.PERSON:
        return Action.AWAIT_HUMAN
    if dispatch.worker == Worker.CHILDREN:
        return Action.AWAIT_CHILDREN
    if dispatch.taken(now):
        return Action.AWAIT_COMPLETION
    return Action.RUN_GATE if dispatch.worker == Worker.COMMAND else Action.DISPATCH


def task_fields(task: Task, awaited: Sequence[Predecessor]) -> TaskFields:
    return {
        "key": task.key,
        "priority": task.priority,
        "repository": task.repository,
        "base": task.base,
        "remote": task.remote,
        "pull_request": task.pull_request,
        "landed_commit": task.landed_commit,
        "waits_for": [each.id for each in awaited],
        "parent_id": task.parent_id,
    }


def dispatch_ref(dispatch: Dispatch) -> DispatchRef:
    return {
        "dispatch_id": dispatch.id,
        "implementation_id": dispatch.task_id,
        "node": dispatch.node,
        "deadline_at": time_or_none(dispatch.deadline_at),
    }


class _Draft(dict[str, object]):
    """A step that git has more to say about, which must wait until the transaction is over."""

    def __init__(self, step: Step, review: Review) -> None:
        super().__init__(step)
        self.review = review


def _draft(tx: Transaction, task: Task, step: Step) -> Step:
    return cast("Step", _Draft(step, review_of(tx, task)))


def steps_of(tx: Transaction, task: Task, now: datetime) -> list[Step]:
    """A step for each open dispatch, or else one that says what it waits for or how it ended.

    A question and a closing step are complete only after `with_work_location`, which runs git.
    """
    if awaited := waiting(tx, [task]).get(task.id):
        return [waiting_step(tx, task, awaited)]
    recent = dispatches.leading_up_to(tx, task)
    if task.active:
        nodes = maps.of(tx, task).nodes
        pending = (each for each in recent if each.pending)
        found = [_open_step(tx, task, each, nodes[each.node], now) for each in pending]
        if not found and any(each.asked for each in recent) and (asks := open_questions(tx, task)):
            found = [_asking_step(tx, task, asks[0])]
        if not found and is_paused(tx, task):
            found = [_paused_step(tx, task)]
    else:
        found = [_closing_step(tx, task)]
    if stop_first := [each.id for each in _with_those_below(tx, recent) if each.may_still_work]:
        listed = ", ".join(map(str, stop_first))
        warning = f"First stop the agent of dispatch {listed}, if it runs: it may still be editing."
        for step in found:
            step.update(
                {"stop_first": stop_first, "instruction": f"{warning} {step['instruction']}"}
            )
    return found


def _with_those_below(tx: Transaction, recent: list[Dispatch]) -> list[Dispatch]:
    """Where a parent was cut off, so were the agents of its descendants."""
    cut_off = [each for each in recent if each.worker == Worker.CHILDREN and each.reason]
    children = [child.id for each in cut_off for child in families.children_of(tx, each)]
    below = dispatches.of_latest_visits(tx, children + families.descendants(tx, children))
    times = {each.settled_at for each in cut_off}
    return recent + [each for each in below if each.settled_at in times]


def waiting_step(tx: Transaction, task: Task, awaited: Sequence[Predecessor]) -> Step:
    """It makes no query, since thousands may wait."""
    step = _bare_step(task, Action.AWAIT_DEPENDENCIES, awaited)
    needs = while_waiting(tx.location, task, awaited)
    if not (question := needs["question"]):
        others = tasks_in_words(step["waits_for"])
        return {**step, "instruction": f"It waits for {others}. There is nothing to do for it yet."}
    commands = needs["commands"]
    instruction = (
        f'Ask the person, and do not answer for them: "{question}" '
        f"They choose one of these: `{'`, `'.join(commands)}`."
    )
    return {**step, "instruction": instruction, "question": question, "commands": commands}


def _asking_step(tx: Transaction, task: Task, asking: Dispatch) -> Step:
    needs, deciding = at_an_agents_question(tx, task), why(tx, task)
    question, [reply] = str(needs["question"]), needs["commands"]
    instruction = (
        f"{why_in_words(deciding)} Ask the person, and do not answer for them: "
        f'"{one_line(question, _QUESTION_CHARACTERS)}" Give their answer with: `{reply}`.'
    )
    step: Step = {
        **_bare_step(task, Action.AWAIT_HUMAN),
        "dispatch_id": asking.id,
        "node": asking.node,
        "instruction": instruction,
        "question": question,
        "verdicts": [],
        "commands": [reply],
        "why": deciding,
        "diffstat": None,
    }
    return _draft(tx, task, step)


def _paused_step(tx: Transaction, task: Task) -> Step:
    unpause = unpause_command(tx, task)
    instruction = f"It is paused. Do nothing for it: only a person goes on, with `{unpause}`."
    step = _bare_step(task, Action.PAUSED)
    return {**step, "instruction": instruction, "commands": [unpause]}


def _bare_step(task: Task, action: str, awaited: Sequence[Predecessor] = ()) -> Step:
    about = task_fields(task, awaited)
    return {
        "implementation_id": task.id,
        "action": str(action),
        "dispatch_id": None,
        "node": None,
        "agent": None,
        "host": None,
        "model": None,
        "effort": None,
        "directory": task.directory,
        "stop_first": [],
        "deadline_at": None,
        "instruction": "",
        "prompt": None,
        "command": None,
        "implementation_state": str(task.state),
        "key": about["key"],
        "priority": about["priority"],
        "repository": about["repository"],
        "base": about["base"],
        "remote": about["remote"],
        "pull_request": about["pull_request"],
        "landed_commit": about["landed_commit"],
        "waits_for": about["waits_for"],
        "parent_id": about["parent_id"],
    }


def _open_step(
    tx: Transaction,
    task: Task,
    dispatch: Dispatch,
    node: Node,
    now: datetime,
) -> Step:
    command = tx.location.command
    action = action_of(dispatch, now)
    step: Step = {**_bare_step(task, action), **dispatch_ref(dispatch)}
    step.update(
        {"agent": node.agent, "host": node.host, "model": node.model, "effort": node.effort}
    )
    if action == Action.DISPATCH:
        # The agent may begin in the work's own directory, which may have another ledger.
        start = tx.location.seen_from(task.directory).command("subagent-start", dispatch.id)
        model = f" on the model {node.model}" if node.model else ""
        model += f" with {node.effort} reasoning effort" if node.effort else ""
        instruction = f"Start a {node.agent or 'general-purpose'} subagent{model} with this prompt."
        if node.host:
            step["command"] = command("run", "--dispatch", dispatch.id)
            instruction += f" If you are not {node.host}, run `{step['command']}` instead."
        prompt = f"{marker(dispatch.id)}\nRun `{start}` and follow the brief that it prints."
        return {**step, "instruction": instruction, "prompt": prompt}
    if action == Action.RUN_GATE:
        gate = command("gate", "--dispatch", dispatch.id)
        instruction = f"Run `{gate}` and wait for it to end. It prints the next step."
        if only_waits(node):
            instruction = (
                f"{'Nobody is looking at this wait any more. ' if dispatch.unattended else ''}"
                f"Run `{gate}`, in the background if you can, and keep other work moving: it only "
                "waits, maybe for long, and then prints the next step. If it is cut off, run it "
                "again."
            )
        return {**step, "instruction": instruction, "command": gate}
    if action == Action.AWAIT_HUMAN:
        deciding = why(tx, task, [dispatch])
        needs = at_question(tx, task, dispatch, deciding)
        answers, question = needs["commands"], str(needs["question"])
        # On one line, an agent's words can't pass for another step.
        words = question if question == node.text else one_line(question, _QUESTION_CHARACTERS)
        instruction = (
            f'{why_in_words(deciding)} Ask the person, and do not answer for them: "{words}" '
            f"They choose one of these, and may add a --note: `{'`, `'.join(answers)}`."
        ).lstrip()
        asking: Step = {
            **step,
            "instruction": instruction,
            "question": question,
            "verdicts": needs["verdicts"],
            "commands": answers,
            "why": deciding,
            "diffstat": None,
        }
        return _draft(tx, task, asking)
    if action == Action.AWAIT_CHILDREN:
        return _parents_step(tx, dispatch, step)
    wait = command("next-step", "--wait")
    prompted = dispatch.activity == Activity.NEEDS_RESPONSE
    doing = "It waits at a permission prompt: tell the person. " if prompted else ""
    if dispatch.awaits_people:
        doing = f"{WAITS_FOR_REVIEW} Tell the person: {task.pull_request} "
    if dispatch.resumes_at:
        doing = f"It waits for a usage limit to reset, until {timestamp(dispatch.resumes_at)}. "
    return {**step, "instruction": f"{doing}Its worker has started. To wait for it, run `{wait}`."}


def _parents_step(tx: Transaction, dispatch: Dispatch, step: Step) -> Step:
    children = families.children_of(tx, dispatch)
    ids = [each.id for each in children]
    so_far = children_in_words(Counter(each.state for each in children))
    parts = [f"It waits for {tasks_in_words(ids)}: {so_far}."]
    ended = (TaskState.FAILED, TaskState.CANCELLED)
    if families.ready_to_join(tx, dispatch.id):
        ask = tx.location.command("next-step", dispatch.task_id)
        parts.append(f"No more can be done for them, so run `{ask}` again.")
    else:
        parts.append("It needs no agent itself, and goes on when they have ended.")
        if stopped := [each.id for each in children if each.state in ended]:
            resume = tx.location.command("resume", *stopped)
            parts.append(f"Tell the person, who can go on meanwhile with `{resume}`.")
    return {**step, "instruction": " ".join(parts), "children": ids}


def _closing_step(tx: Transaction, task: Task) -> Step:
    deciding = why(tx, task)
    verb = {"complete": "is complete", "failed": "failed", "cancelled": "was cancelled"}
    parts = [
        f"Task {task.id} {verb[task.state]}.",
        why_in_words(deciding),
    ]
    is_complete = task.state == TaskState.COMPLETE
    if not is_complete and (resume := resume_command(tx, task)):
        parts.append(f"A person can go on with `{resume}`.")
    step: Step = {
        **_bare_step(task, task.state),
        "instruction": " ".join(filter(None, parts)),
        "why": deciding,
        "branch": task.branch,
        "not_landed": why_not_landed(tx, task),
        "dependents": dependencies.active_dependents(tx, task.id),
        "machine": None if tx.location.is_home_of(task) else task.machine,
        "uncommitted": None,
        "diffstat": None,
        "commands": [],
    }
    return _draft(tx, task, step)


def with_work_location(
    steps: Iterable[Step], caller_directory: str, *, compare: bool = True
) -> list[Step]:
    """The same steps, with what git knows of the work. Without `compare`, only what is quick."""
    drafts = [(step.copy(), getattr(step, "review", None)) for step in steps]
    if unfinished := [(step, review) for step, review in drafts if review]:
        add_reports(unfinished, caller_directory, compare=compare)
    return [step for step, _ in drafts]
