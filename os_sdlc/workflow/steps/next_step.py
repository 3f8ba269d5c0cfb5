"""Answering "what now?". Any process can ask again, and gets the same answer."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime

from os_sdlc.ledger import dispatches, families, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.dependencies import waiting
from os_sdlc.ledger.families import is_awaited
from os_sdlc.model import Action, Source, Task, TaskState, Worker
from os_sdlc.model.replies import NextSteps, Step
from os_sdlc.workflow.engine.refusals import warn_and_go_on
from os_sdlc.workflow.scheduling import scheduler
from os_sdlc.workflow.steps.explain import open_questions
from os_sdlc.workflow.steps.steps import (
    FOR_THE_ORCHESTRATOR,
    action_of,
    steps_of,
    waiting_step,
    with_work_location,
)
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS, swept

_FINISHED_TO_LIST = 10


def next_steps(
    ledger: Ledger,
    ids: Sequence[int],
    limit: int | None,
    now: datetime,
    wait_seconds: float,
    caller_directory: str,
) -> NextSteps:
    """The steps now; or within `wait_seconds`, as soon as there is something to do or tell."""
    give_up = time.monotonic() + wait_seconds
    reply = first = _steps_now(ledger, ids, limit, now)
    while (
        wait_seconds and _only_waits(ledger, reply) and _what_it_says(reply) == _what_it_says(first)
    ):
        if (left := give_up - time.monotonic()) <= 0:
            break
        time.sleep(min(TICK_SECONDS, left))
        reply = _steps_now(ledger, ids, limit, swept(ledger))
    reply["steps"] = with_work_location(reply["steps"], caller_directory)
    if "finished" in reply:  # every reply repeats these, so skip the slow comparison
        reply["finished"] = with_work_location(reply["finished"], caller_directory, compare=False)
    return reply


def _steps_now(ledger: Ledger, ids: Sequence[int], limit: int | None, now: datetime) -> NextSteps:
    scheduler.hand_out_if_due(ledger, ids, limit, Source.AGENT, now)
    with ledger.reading() as tx:
        named = scheduler.with_descendants(tx, ids)
        found = {}
        in_turn = scheduler.in_turn(tx, named or tasks.active(tx))
        awaited = waiting(tx, in_turn)  # in one query, since thousands may wait
        for each in in_turn:
            with nullcontext() if len(named) == 1 else warn_and_go_on(ledger, each.id):
                waits = awaited.get(each.id)
                found[each.id] = (
                    [waiting_step(tx, each, waits)] if waits else steps_of(tx, each, now)
                )
        reply: NextSteps = {
            "steps": [step for steps in found.values() for step in steps],
            "held_back": [id for id, steps in found.items() if not steps],
        }
        for step in reply["steps"]:
            if step["parent_id"] not in found:
                point_to_family(tx, step)
        if not ids:
            latest = tasks.finished(tx, _FINISHED_TO_LIST, children=False)
            reply["finished"] = [step for each in latest for step in steps_of(tx, each, now)]
    return reply


def _only_waits(ledger: Ledger, reply: NextSteps) -> bool:
    """Whether there is nothing to do now, and that can change without a person."""
    actions = {step["action"] for step in reply["steps"]}
    if not actions.isdisjoint(FOR_THE_ORCHESTRATOR):
        return False
    if Action.AWAIT_COMPLETION in actions or reply["held_back"]:
        return True
    with ledger.reading() as tx:
        ids = {step["implementation_id"] for step in reply["steps"]}
        if any(parent in ids for _, parent in families.ready_to_join(tx)):
            return True  # its last child has ended since the sweep
        ahead = scheduler.with_descendants(tx, sorted(scheduler.first_in_line(tx, ids)))
        return any(_moves_by_itself(tx, each) for each in scheduler.unblocked(tx, ahead))


def _moves_by_itself(tx: Transaction, task: Task) -> bool:
    if handed_out := dispatches.open_in(tx, task):
        return handed_out[0].worker not in (Worker.PERSON, Worker.CHILDREN)
    return not (scheduler.is_paused(tx, task) or open_questions(tx, task))


def _what_it_says(reply: NextSteps) -> list[tuple[object, ...]]:
    return [(step["dispatch_id"], step["action"], step["instruction"]) for step in reply["steps"]]


def hand_out_next(tx: Transaction, ids: Sequence[int], source: Source, now: datetime) -> list[Step]:
    """Hand out what is due in these tasks, and return their steps.

    What waited for one of them, and the rest of its family, is only mentioned: `next-step` hands
    that out, in turn and within its `--limit`.
    """
    scheduler.hand_out(tx, ids, source, now)
    found = [step for id in ids for step in steps_of(tx, tasks.get(tx, id), now)]
    for step in found:
        if step["action"] == Action.AWAIT_CHILDREN:
            step["command"] = tx.location.command("next-step", step["implementation_id"])
            step["instruction"] += f" Run `{step['command']}` now, for their steps."
        point_to_family(tx, step)
    return found


def point_to_family(tx: Transaction, step: Step) -> None:
    """The end of a child is not the end of the work."""
    if step["parent_id"] and step["implementation_state"] != TaskState.ACTIVE:
        top = min(families.family_of(tx, step["implementation_id"]))
        step["command"] = tx.location.command("next-step", top)
        step["instruction"] += (
            f" It is only a part of task {top}: run `{step['command']}` now, for what comes next."
        )


def family_has_news(tx: Transaction, task_id: int, now: datetime) -> bool:
    """Whether `next-step` would have work in its family, or show that its parent has gone on."""
    task = tasks.get(tx, task_id)
    if task.parent_id and not is_awaited(tx, task):
        return True
    family = scheduler.queue(tx, [min(families.family_of(tx, task.id))])
    return any(_has_work(tx, each, now) for each in scheduler.unblocked(tx, family))


def _has_work(tx: Transaction, task: Task, now: datetime) -> bool:
    actions = {action_of(each, now) for each in dispatches.open_in(tx, task)}
    return bool(scheduler.due(tx, task)) or not actions.isdisjoint(FOR_THE_ORCHESTRATOR)
