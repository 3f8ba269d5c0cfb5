"""A person's answer to a question."""

from datetime import datetime

from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    Worker,
)
from os_sdlc.workflow import choices, routing
from os_sdlc.workflow.callers import Caller
from os_sdlc.workflow.settling import (
    keep_late,
    node_of,
    not_a_verdict,
    outcome_of,
    settle,
    wrong_kind,
)


def answer(
    tx: Transaction, caller: Caller, dispatch_id: int, given: str, note: str, now: datetime
) -> bool:
    """Settle a question. Return False if it had ended already."""
    dispatch = dispatches.lock(tx, dispatch_id)
    caller.may_steer(dispatch.implementation_id, "answer")
    if dispatch.worker != Worker.PERSON:
        raise wrong_kind(tx, dispatch)
    node = node_of(tx, dispatch)
    verdict = routing.declared(node, given)
    if not dispatch.pending:
        keep_late(tx, dispatch, note, verdict or given, caller.source, now)
        return False
    if not verdict:
        commands = choices.answer_commands(tx.location, dispatch, node)
        raise not_a_verdict(
            dispatch, node, given, choices.offer("answer with one of these", commands)
        )
    return settle(tx, dispatch, outcome_of(verdict, note or None), caller.source, now)
