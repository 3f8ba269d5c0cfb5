"""Marking the agents whose tool calls concern us, and giving them their notes after a call."""

from datetime import datetime

from os_sdlc.hosts.events import Agent, Reply
from os_sdlc.ledger import bindings, markers
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Source
from os_sdlc.workflow import callers


def mark_if_launched(tx: Transaction, agent: Agent) -> None:
    """A new subagent may not show whose it is until its first tool call, so look at that call."""
    launches = bindings.unrelayed(tx, agent.session_id) if agent.is_subagent else []
    if any(each.launch_id and not each.agent_id for each in launches):
        markers.mark(tx.location, agent.id)


def mark_if_ours(tx: Transaction, agent: Agent) -> Dispatch | None:
    """Mark the agent if it works or is fenced, and return its dispatch. Otherwise unmark it."""
    own = callers.bound_to(tx, agent.id)
    if own and (own.pending or own.may_still_work):
        markers.mark(tx.location, agent.id)
        return own
    markers.unmark(tx.location, agent.id)
    return None


def give_notes(tx: Transaction, agent: Agent, now: datetime) -> Reply | None:
    if not (own := mark_if_ours(tx, agent)):
        return None
    from os_sdlc.workflow.telling import undelivered

    text = undelivered(tx, own, Source.HOOK, now)
    return Reply(text) if text else None
