"""Settling a dispatch, and routing its task on."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    ERROR,
    Dispatch,
    Outcome,
    Reason,
    Source,
    Worker,
    failure,
)
from os_sdlc.text import one_line
from os_sdlc.workflow.engine import routing
from os_sdlc.workflow.engine.refusals import task_list_error
from os_sdlc.workflow.engine.routing import route_on
from os_sdlc.workflow.engine.transitions import end_if_pending
from os_sdlc.workflow.handoffs.late import keep_and_explain

UNSETTLED = "agent stopped without running subagent-stop"


def settle(
    tx: Transaction, dispatch: Dispatch, outcome: Outcome, source: Source, now: datetime
) -> bool:
    """Settle and route together. Return False, changing nothing, if another came first."""
    task = tasks.get(tx, dispatch.task_id, lock=True)
    if not end_if_pending(tx, dispatch, outcome, source, now):
        return False
    if dispatch.worker == Worker.PERSON and source == Source.PERSON:
        task = task._replace(visit_counts={})
    route_on(tx, task, dispatch._replace(verdict=outcome.verdict), source, now)
    return True


def outcome_of(verdict: str, content: str | None) -> Outcome:
    if verdict == ERROR:
        return failure(Reason.AGENT_ERROR, one_line(content or "no cause given"), content)
    return Outcome(verdict, content)


def not_started(dispatch: Dispatch, trouble: Problem) -> Outcome:
    """The outcome of work that has nowhere to run."""
    is_agents = dispatch.worker == Worker.AGENT
    reason = Reason.STOPPED_WITHOUT_SETTLEMENT if is_agents else Reason.COMMAND_ERROR
    return failure(reason, f"it was not started: {trouble.message}")


def fail_unstarted(dispatch_id: int, trouble: Problem, tx: Transaction, now: datetime) -> Dispatch:
    """Fail work that has nowhere to run, and return the dispatch as it ended."""
    dispatch = dispatches.lock(tx, dispatch_id)
    source = Source.RUNNER if dispatch.is_supervised else Source.AGENT
    settle(tx, dispatch, not_started(dispatch, trouble), source, now)
    return dispatches.get(tx, dispatch_id)


class Receipt(NamedTuple):
    accepted: bool
    refusal: Problem | None = None  # returned, not raised, so that what was kept is committed


def hand_in(
    tx: Transaction, dispatch: Dispatch, given: str | None, content: str, now: datetime
) -> Receipt:
    """Take an agent's handoff for a locked dispatch. If it can't settle that, it is kept."""
    bad_list = None
    if dispatch.pending and dispatch.worker == Worker.AGENT:
        if not content.strip():
            outcome = failure(Reason.STOPPED_WITHOUT_SETTLEMENT, UNSETTLED)
            return Receipt(settle(tx, dispatch, outcome, Source.AGENT, now))
        verdict = routing.declared(maps.node_of(tx, dispatch), given)
        if verdict and not (bad_list := task_list_error(tx, dispatch, content, verdict)):
            return Receipt(settle(tx, dispatch, outcome_of(verdict, content), Source.AGENT, now))
    return Receipt(False, keep_and_explain(tx, dispatch, given, content, bad_list, now))
