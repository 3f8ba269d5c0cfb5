"""Settling a dispatch, and routing its implementation on."""

from datetime import datetime

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, implementations, maps
from os_sdlc.ledger.connection import Transaction, storable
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
from os_sdlc.workflow import routing
from os_sdlc.workflow.advancing import route_on
from os_sdlc.workflow.kinds import kind_of, readers_of
from os_sdlc.workflow.transition import end_if_pending

UNSETTLED = "agent stopped without running subagent-stop"


def settle(
    tx: Transaction, dispatch: Dispatch, outcome: Outcome, source: Source, now: datetime
) -> bool:
    """Settle and route together. Return False, changing nothing, if another came first."""
    implementation = implementations.get(tx, dispatch.implementation_id, lock=True)
    if not end_if_pending(tx, dispatch, outcome, source, now):
        return False
    if dispatch.worker == Worker.PERSON and source == Source.PERSON:
        implementation = implementation._replace(visit_counts={})
    route_on(tx, implementation, dispatch._replace(verdict=outcome.verdict), source, now)
    return True


def trouble_with_list(
    tx: Transaction, dispatch: Dispatch, content: str | None, verdict: str | None
) -> Problem | None:
    """Why a later node could not start children from this handoff. One with no list is let by."""
    map = maps.of(tx, implementations.get(tx, dispatch.implementation_id))
    try:
        for reader in readers_of(map, dispatch.node) if content and verdict != ERROR else ():
            kind_of(reader).tasks_in(storable(content or ""))
    except Problem as problem:
        message = f"its `tasks` block can't be used: {problem.message}"
        return Problem(problem.code, message, problem.remedy)
    return None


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
    source = Source.RUNNER if dispatch.lock_path else Source.AGENT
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
        if verdict and not (bad_list := trouble_with_list(tx, dispatch, content, verdict)):
            return Receipt(settle(tx, dispatch, outcome_of(verdict, content), Source.AGENT, now))
    from os_sdlc.workflow.unaccepted import keep_and_explain

    return Receipt(False, keep_and_explain(tx, dispatch, given, content, bad_list, now))
