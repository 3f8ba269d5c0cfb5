"""The fields that steps, rows and replies have in common."""

from collections.abc import Sequence
from datetime import datetime

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import Action, Dispatch, Implementation, Worker
from os_sdlc.text import time_or_none

if TYPE_CHECKING:
    from os_sdlc.ledger.dependencies import Predecessor
    from os_sdlc.model.steps import DispatchRef, Particulars


def action_of(dispatch: Dispatch, now: datetime) -> Action:
    if dispatch.worker == Worker.PERSON:
        return Action.AWAIT_HUMAN
    if dispatch.worker == Worker.CHILDREN:
        return Action.AWAIT_CHILDREN
    if dispatch.taken(now):
        return Action.AWAIT_COMPLETION
    return Action.RUN_GATE if dispatch.worker == Worker.COMMAND else Action.DISPATCH


def particulars(implementation: Implementation, awaited: "Sequence[Predecessor]") -> "Particulars":
    return {
        "key": implementation.key,
        "priority": implementation.priority,
        "repository": implementation.repository,
        "base": implementation.base,
        "landed_commit": implementation.landed_commit,
        "waits_for": [each.id for each in awaited],
        "parent_id": implementation.parent_id,
    }


def dispatch_ref(dispatch: Dispatch) -> "DispatchRef":
    return {
        "dispatch_id": dispatch.id,
        "implementation_id": dispatch.implementation_id,
        "node": dispatch.node,
        "deadline_at": time_or_none(dispatch.deadline_at),
    }
