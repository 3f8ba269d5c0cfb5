"""Holds: what a person is told of one, and how they, and nobody else, lift it."""

from datetime import datetime

from os_sdlc.ledger import concerns, dispatches, events, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import PASS, Cause, Dispatch, EventKind, Source, Task, Worker
from os_sdlc.workflow.engine.callers import Caller
from os_sdlc.workflow.kinds import kind_of


def stopped_at_a_hold(tx: Transaction, task: Task) -> Dispatch | None:
    """The landing that was held, if no work has begun since."""
    if not concerns.tree_to_approve(tx, task.id):
        return None
    history = reversed(dispatches.history(tx, task.id))
    work = (each for each in history if each.worker != Worker.PERSON)
    latest = next((each for each in work if each.started_at or not each.reason), None)
    return latest if latest and latest.cause == Cause.HELD else None


def require_a_person_if_held(tx: Transaction, caller: Caller, task: Task, command: str) -> bool:
    """Return whether a node has stopped the task at a hold."""
    if held := stopped_at_a_hold(tx, task):
        caller.require_a_person(f"{command} task {task.id}, which is held")
    return bool(held)


def approve_if_sent_to_land(tx: Transaction, task_id: int, now: datetime) -> None:
    """After a person's answer or `resume`, for a task that was stopped at a hold."""
    task = tasks.get(tx, task_id)
    nodes = maps.of(tx, task).nodes
    node = nodes[task.node]
    if kind_of(node).makes_worktree:
        node = nodes.get(node.edges[PASS], node)
    if task.active and (kind_of(node).lands or kind_of(node).reviewed_at(node)):
        approve(tx, task, now)


def approve(tx: Transaction, task: Task, now: datetime) -> None:
    """The concerns that are on record, for as long as their files stay as they are."""
    if held := [each.kind for each in concerns.of_task(tx, task.id) if each.is_held]:
        concerns.approve(tx, task.id)
        kinds = ", ".join(dict.fromkeys(held))
        events.append(tx, task, EventKind.APPROVED, Source.PERSON, now, kinds)


def command_to_approve(tx: Transaction, task: Task) -> str | None:
    """For a task that a node has stopped at a hold."""
    if not (held := stopped_at_a_hold(tx, task)):
        return None
    if answer := answer_that_approves(tx, task):
        return tx.location.command("answer", *answer)
    return tx.location.command("resume", task.id, "--at", held.node)


def answer_that_approves(tx: Transaction, task: Task) -> tuple[int, str] | None:
    """An open question, and its verdict that leads back to the node that held the task."""
    if not (held := stopped_at_a_hold(tx, task)):
        return None
    questions = [each for each in dispatches.open_in(tx, task) if each.worker == Worker.PERSON]
    for question in questions:
        for verdict, target in maps.node_of(tx, question).edges.items():
            if target == held.node:
                return question.id, verdict
    return None
