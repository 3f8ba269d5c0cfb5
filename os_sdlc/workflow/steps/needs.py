"""What a person is asked about a task, and the commands that they might type.

An orchestrator's steps and the rows of every view take these from here.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, maps, pauses, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import Predecessor
from os_sdlc.ledger.families import is_awaited
from os_sdlc.ledger.location import Location
from os_sdlc.model import QUESTION, Activity, Dispatch, LandingState, Task, TaskState, Worker
from os_sdlc.model.phrases import WAITS_FOR_REVIEW, YOUR_ANSWER, tasks_in_words, why_in_words
from os_sdlc.model.replies import Why
from os_sdlc.workflow.handoffs.late import acceptable
from os_sdlc.workflow.steering.approval import command_to_approve
from os_sdlc.workflow.steps.explain import (
    answer_commands,
    open_questions,
    question_in_words,
    reply_command,
)
from os_sdlc.workflow.steps.work_summary import landing_of, review_of

if TYPE_CHECKING:
    from os_sdlc.model.rows import Needs


def _needs(question: str | None = None, commands: Sequence[str] = ()) -> "Needs":
    return {"question": question, "background": None, "verdicts": [], "commands": list(commands)}


def needs_of(
    tx: Transaction,
    task: Task,
    dispatch: Dispatch | None,
    failure: Dispatch | None,
    deciding: list[Why],
) -> "Needs":
    """`dispatch` is the task's latest, and `failure` its latest that failed."""
    command, needs = tx.location.command, _needs()
    if dispatch and dispatch.awaits_people:
        return _needs(WAITS_FOR_REVIEW, [command("run", task.id)] if dispatch.unattended else [])
    if dispatch and dispatch.unattended:
        return _needs(commands=[command("run", task.id)])
    if dispatch and dispatch.activity == Activity.NEEDS_RESPONSE:
        if dispatch.worker != Worker.PERSON:
            return _needs("Its agent waits at a permission prompt in the host.")
        earlier = [each for each in deciding if not failure or each["dispatch_id"] != failure.id]
        needs = at_question(tx, task, dispatch, earlier)
    elif task.active and deciding:
        return at_an_agents_question(tx, task)
    elif task.state == TaskState.FAILED:
        resume = resume_command(tx, task)
        needs = _needs(commands=[resume] if resume else [])
        if resume != command("resume", task.id):
            return needs  # its parent no longer waits, so a late handoff would not reach it
    elif landing_of(tx.location, task) == LandingState.READY:
        return _needs(commands=review_of(tx, task).commands())
    if needs["commands"] and (approve := command_to_approve(tx, task)):
        diff = command("diff", task.id)
        if not needs["verdicts"]:
            return _needs(commands=[diff, approve])
        # The answers stay first, in the order of the verdicts.
        return {**needs, "commands": list(dict.fromkeys([*needs["commands"], approve, diff]))}
    for late in acceptable(tx, task) if needs["commands"] and failure else ():
        needs["commands"].append(command("resume", task.id, "--accept", late.id))
    return needs


def at_question(tx: Transaction, task: Task, question: Dispatch, why: Sequence[Why]) -> "Needs":
    """At an `ask`. If an agent's question led there, that is what the person is asked."""
    nodes = maps.of(tx, task).nodes
    node = nodes[question.node]
    needs: Needs = {
        "question": node.text,
        "background": why_in_words(why) or None,
        "verdicts": node.verdicts,
        "commands": answer_commands(tx.location, question, node),
    }
    has_asked = any(each["verdict"] == QUESTION for each in why)
    if not (asking := open_questions(tx, task) if has_asked else []):
        return needs
    asker = nodes[nodes[asking[0].node].routing_name] if asking[0].node in nodes else node
    replies = [name for name in node.verdicts if node.edges[name] == asker.name]
    if not replies and QUESTION in asker.edges:  # the map has its own way for the answer to go
        replies = [name for name in node.verdicts if node.edges[name] in nodes]
    for name in replies:
        with_a_note = tx.location.command("answer", question.id, name, "--note", YOUR_ANSWER)
        needs["commands"][node.verdicts.index(name)] = with_a_note
    needs["commands"] += [] if replies else [reply_command(tx.location, task.id)]
    background = " ".join(filter(None, (needs["background"], node.text)))
    return {**needs, "question": question_in_words(tx, asking), "background": background}


def at_an_agents_question(tx: Transaction, task: Task) -> "Needs":
    """Where the map leads to no `ask` from there."""
    words = question_in_words(tx, open_questions(tx, task))
    return _needs(words, [reply_command(tx.location, task.id)])


def while_waiting(location: Location, task: Task, awaited: Sequence[Predecessor]) -> "Needs":
    """A person is asked only if it waits for a task that won't complete by itself.

    A child asks nothing: its parent answers for the sibling that it waits for.
    """
    ended = [each for each in awaited if each.state != TaskState.ACTIVE]
    if not ended or task.parent_id:
        return _needs()
    ids, states = [each.id for each in ended], {each.state for each in ended}
    them, were = ("them", "were") if len(ids) > 1 else ("that", "was")
    endings = {"failed": "failed", "cancelled": f"{were} cancelled"}
    how = " or ".join(words for state, words in endings.items() if state in states)
    question = f"It waits for {tasks_in_words(ids)}, which {how}. Resume {them}, or stop waiting?"
    command = location.command
    return _needs(question, [command("resume", *ids), command("resume", task.id, "--no-wait")])


def while_unreadable(location: Location, task: Task, problem: Problem) -> "Needs":
    """For a task whose frozen map this release can't use."""
    if not task.active:
        return _needs()
    question = f"It can't go on: {problem.message}. Upgrade os-sdlc, or cancel it."
    return _needs(question, [location.command("cancel", task.id)])


def unpause_command(tx: Transaction, task: Task) -> str:
    ids = [] if pauses.ledger_is_paused(tx) else [task.id]
    return tx.location.command("unpause", *ids)


def resume_command(tx: Transaction, task: Task) -> str | None:
    """None for a child whose parent has gone on without it: nothing would take up its work."""
    words = _resumption(tx, task, ())
    return tx.location.command("resume", *words) if words else None


def _resumption(tx: Transaction, task: Task, flags: tuple[str, ...]) -> tuple[object, ...] | None:
    if not task.parent_id or is_awaited(tx, task):
        return task.id, *flags
    parent, waited = tasks.get(tx, task.parent_id), dispatches.get(tx, task.parent_dispatch_id or 0)
    if parent.state not in (TaskState.FAILED, TaskState.CANCELLED):
        return None
    since = (each for each in dispatches.history(tx, parent.id) if each.id > waited.id)
    if any(each.node == waited.node and each.started_at for each in since):
        return None  # a later visit had no use for it
    return _resumption(tx, parent, ("--at", waited.node))
