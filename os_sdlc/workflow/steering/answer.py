"""A person's answer to a question."""

from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, queue, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Dispatch, Worker
from os_sdlc.text import one_line
from os_sdlc.workflow.engine import routing
from os_sdlc.workflow.engine.callers import Caller
from os_sdlc.workflow.engine.refusals import not_a_verdict, task_list_error, wrong_kind
from os_sdlc.workflow.engine.settle import outcome_of, settle
from os_sdlc.workflow.handoffs.late import keep_late
from os_sdlc.workflow.steering.approval import approve_if_sent_to_land, require_a_person_if_held
from os_sdlc.workflow.steps import explain


def give_answer(
    tx: Transaction, caller: Caller, dispatch_id: int, given: str, note: str, now: datetime
) -> bool:
    """Settle a question. Return False if it had ended already."""
    dispatch = dispatches.lock(tx, dispatch_id)
    caller.may_steer(dispatch.task_id, "answer")
    if dispatch.asked:
        _refuse_if_only_resume_answers(tx, dispatch.task_id)
    if dispatch.worker != Worker.PERSON:
        raise _offering_the_task(tx, wrong_kind(tx, dispatch), dispatch_id)
    node = node_of(tx, dispatch)
    verdict = routing.declared(node, given)
    if not dispatch.pending:
        keep_late(tx, dispatch, note, verdict or given, caller.source, now)
        return False
    if not verdict:
        commands = explain.answer_commands(tx.location, dispatch, node)
        remedy = explain.offer_commands("answer with one of these", commands)
        problem = not_a_verdict(dispatch, node, given, remedy)
        is_its_own = dispatch.task_id == dispatch_id
        raise problem if is_its_own else _offering_the_task(tx, problem, dispatch_id)
    if trouble := task_list_error(tx, dispatch, note, verdict):
        message = f"the note is refused, since {trouble.message}"
        raise Problem(trouble.code, message, f"{trouble.remedy}; then answer again")
    was_held = require_a_person_if_held(tx, caller, tasks.get(tx, dispatch.task_id), "answer")
    queue.forget_red_bases(tx)
    is_taken = settle(tx, dispatch, outcome_of(verdict, note or None), caller.source, now)
    if was_held and is_taken:
        approve_if_sent_to_land(tx, dispatch.task_id, now)
    return is_taken


def question_of(tx: Transaction, task_id: int) -> Dispatch:
    """The question that a task waits at."""
    tasks.get(tx, task_id, lock=True)
    if question := _open_question(tx, task_id):
        return question
    _refuse_if_only_resume_answers(tx, task_id)
    see = tx.location.command("implementation-status", task_id)
    message = f"task {task_id} is not waiting for an answer"
    raise Problem("no_question", message, f"see where it stands: {see}")


def _refuse_if_only_resume_answers(tx: Transaction, task_id: int) -> None:
    if explain.open_questions(tx, tasks.get(tx, task_id)):
        message = f"the agent of task {task_id} has asked a question, which takes no verdict"
        remedy = f"answer it in words: {explain.reply_command(tx.location, task_id)}"
        raise Problem("no_question", message, remedy)


def question_numbered(tx: Transaction, dispatch_id: int) -> Dispatch:
    try:
        return dispatches.get(tx, dispatch_id)
    except Problem as problem:
        raise _offering_the_task(tx, problem, dispatch_id) from None


def if_mistaken(tx: Transaction, answered: Dispatch, accepted: bool) -> str | None:
    """What to do, if the dispatch's id was meant as that of another task, which also waits."""
    meant, task = answered.id, tasks.get(tx, answered.task_id)
    if meant == task.id or not (commands := _commands_for_task(tx, meant)):
        return None
    whose = f'task {task.id} ("{one_line(task.text, 60)}")'
    news = f"Dispatch {meant} is a question of {whose}. Task {meant} still waits."
    if accepted:
        undo = tx.location.command("resume", task.id, "--at", answered.node)
        news += f"\nIf you meant that one, undo this before any work starts: {undo}"
    return explain.offer_commands(f"{news}\nTo answer task {meant}", commands)


def _offering_the_task(tx: Transaction, problem: Problem, id: int) -> Problem:
    """`status` shows both kinds of id, and people type the task's."""
    if not (commands := _commands_for_task(tx, id)):
        return problem
    other = explain.offer_commands(f"if you meant task {id}, answer with one of these", commands)
    return Problem(problem.code, problem.message, f"{problem.remedy}\n  {other}")


def _commands_for_task(tx: Transaction, id: int) -> list[str]:
    question = _open_question(tx, id)
    verdicts = node_of(tx, question).verdicts if question else []
    return [tx.location.command("answer", "--task", id, verdict) for verdict in verdicts]


def _open_question(tx: Transaction, task_id: int) -> Dispatch | None:
    task = tasks.find(tx, task_id)
    handed_out = dispatches.open_in(tx, task) if task else []
    return next((each for each in handed_out if each.worker == Worker.PERSON), None)
