"""What follows a settlement, for the reply to it and for the orchestrator's news."""

from collections.abc import Sequence
from datetime import datetime

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.ledger import dispatches, families, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Action, Dispatch, Implementation, ImplementationState, Source
from os_sdlc.workflow import scheduler
from os_sdlc.workflow.particulars import action_of
from os_sdlc.workflow.steps import FOR_THE_ORCHESTRATOR, steps_of

if TYPE_CHECKING:
    from os_sdlc.model.steps import Step


def after(tx: Transaction, settled: Dispatch, source: Source, now: datetime) -> "list[Step]":
    """Hand out what follows a dispatch, and return the steps."""
    return following(tx, [settled.implementation_id], source, now)


def following(tx: Transaction, ids: Sequence[int], source: Source, now: datetime) -> "list[Step]":
    """Hand out what is due in these implementations, and return their steps.

    What waited for one of them, and the rest of its family, is only mentioned: `next-step` hands
    that out, in turn and within its `--limit`.
    """
    scheduler.hand_out(tx, ids, source, now)
    found = [step for id in ids for step in steps_of(tx, implementations.get(tx, id), now)]
    for step in found:
        if step["action"] == Action.AWAIT_CHILDREN:
            step["command"] = tx.location.command("next-step", step["implementation_id"])
            step["instruction"] += f" Run `{step['command']}` now, for their steps."
        point_to_family(tx, step)
    return found


def point_to_family(tx: Transaction, step: "Step") -> None:
    """The end of a child is not the end of the work."""
    if step["parent_id"] and step["implementation_state"] != ImplementationState.ACTIVE:
        top = min(families.family_of(tx, step["implementation_id"]))
        step["command"] = tx.location.command("next-step", top)
        step["instruction"] += (
            f" It is only a part of implementation {top}: "
            f"run `{step['command']}` now, for what comes next."
        )


def family_has_news(tx: Transaction, implementation_id: int, now: datetime) -> bool:
    """Whether `next-step` would have work in its family, or show that its parent has gone on."""
    task = implementations.get(tx, implementation_id)
    from os_sdlc.workflow.going_on import is_awaited

    if task.parent_id and not is_awaited(tx, task):
        return True
    family = scheduler.queue(tx, [min(families.family_of(tx, task.id))])
    return any(_has_work(tx, each, now) for each in scheduler.unblocked(tx, family))


def _has_work(tx: Transaction, task: Implementation, now: datetime) -> bool:
    actions = {action_of(each, now) for each in dispatches.open_in(tx, task)}
    return bool(scheduler.due(tx, task)) or not actions.isdisjoint(FOR_THE_ORCHESTRATOR)
