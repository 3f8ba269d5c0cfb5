"""Settling a dispatch, and keeping whatever can't settle it."""

from datetime import datetime

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.errors import Problem
from os_sdlc.ledger import bindings, dispatches, events, handoffs, implementations, maps
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.model import (
    ERROR,
    MAX_TEXT_BYTES,
    Cause,
    Dispatch,
    Node,
    Outcome,
    Reason,
    Source,
    State,
    Worker,
    failure,
)
from os_sdlc.text import one_line
from os_sdlc.workflow import routing
from os_sdlc.workflow.advancing import route_on
from os_sdlc.workflow.kinds import kind_of, readers_of
from os_sdlc.workflow.refusals import not_a_verdict, wrong_kind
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


def node_of(tx: Transaction, dispatch: Dispatch) -> Node:
    """After `resume --map`, an ended dispatch's node may be gone. It then has no verdicts."""
    nodes = maps.of(tx, implementations.get(tx, dispatch.implementation_id)).nodes
    return nodes.get(dispatch.node) or Node(dispatch.node, dispatch.kind, {})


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
    tx: Transaction, dispatch_id: int, given: str | None, content: str, now: datetime
) -> Receipt:
    """Take an agent's handoff. If it can't settle the dispatch, it is kept."""
    dispatch = dispatches.lock(tx, dispatch_id)
    node = node_of(tx, dispatch)
    verdict = routing.declared(node, given)
    if not dispatch.pending:
        refusal = None
    elif dispatch.worker != Worker.AGENT:
        refusal = wrong_kind(tx, dispatch)
    elif not content.strip():
        outcome = failure(Reason.STOPPED_WITHOUT_SETTLEMENT, UNSETTLED)
        return Receipt(settle(tx, dispatch, outcome, Source.AGENT, now))
    elif verdict and (trouble := trouble_with_list(tx, dispatch, content, verdict)):
        refusal = _bad_list(tx, dispatch, verdict, trouble)
    elif verdict:
        return Receipt(settle(tx, dispatch, outcome_of(verdict, content), Source.AGENT, now))
    else:
        keep_late(tx, dispatch, content, given, Source.AGENT, now)
        remedy = _how_to_hand_in_again(tx, dispatch, node, content)
        return Receipt(False, not_a_verdict(dispatch, node, given, remedy))
    keep_late(tx, dispatch, content, verdict or given, Source.AGENT, now)
    return Receipt(False, refusal)


def _bad_list(tx: Transaction, dispatch: Dispatch, verdict: str, trouble: Problem) -> Problem:
    from os_sdlc.workflow import choices

    command, file = tx.location.command, choices.handoff_file(tx.location, dispatch)
    message = f"the handoff is kept, but {trouble.message}; dispatch {dispatch.id} is still open"
    advice = f"{trouble.remedy}. Hand it in again whole, or mend it in a file, between these"
    fetch = f"{command('handoff', dispatch.id, '--late')} > {file}"
    again = f"{command('subagent-stop', dispatch.id, '--verdict', verdict)} --file {file}"
    tx.location.subfolder("handoffs")
    return Problem(trouble.code, message, choices.offer(advice, [fetch, again]))


def _how_to_hand_in_again(tx: Transaction, dispatch: Dispatch, node: Node, content: str) -> str:
    from os_sdlc.workflow import choices

    commands = choices.stop_commands(tx.location, dispatch, node)
    if handoffs.get(tx, dispatch.id).late_content == storable(content):
        kept = tx.location.command("handoff", dispatch.id, "--late")
        piped = [f"{kept} | {command}" for command in commands]
        return choices.offer("your handoff is kept, so run one of these", piped)
    file = choices.handoff_file(tx.location, dispatch)
    from_file = [f"{command} --file {file}" for command in commands]
    return choices.offer(f"write your handoff to {file}, and run one of these", from_file)


def keep_late(
    tx: Transaction,
    dispatch: Dispatch,
    content: str,
    verdict: str | None,
    source: Source,
    now: datetime,
) -> None:
    """Keep content that did not settle the dispatch, unless it is kept already."""
    kept = handoffs.get(tx, dispatch.id)
    known = ((kept.content, dispatch.verdict), (kept.late_content, kept.late_verdict))
    if not content.strip() or (storable(content), verdict) in known:
        return
    # `resume --accept` needs a verdict, so content without one never replaces content with one.
    node = node_of(tx, dispatch)
    usable = (*node.verdicts, ERROR)
    if verdict in usable or late_handoff(node, kept)[1] not in usable:
        handoffs.set_late(tx, dispatch.id, content, verdict)
    elif events.holds(tx, dispatch, content):
        return
    events.append(tx, dispatch, "content_kept", source, now, verdict=verdict, content=content)


def late_handoff(node: Node, kept: handoffs.Handoff) -> tuple[str | None, str | None]:
    """The late content and its verdict, which may have been stored as the content's last line."""
    declared = not kept.late_verdict and routing.split_verdict_line(node, kept.late_content or "")
    return declared or (kept.late_content, kept.late_verdict)


def handoff_in(tx: Transaction, dispatch: Dispatch, message: str) -> Outcome | None:
    """The outcome that a final message declares with its last line."""
    # If its stop was refused, the agent has not seen its gate's result, so ignore its verdict.
    if len(message) > MAX_TEXT_BYTES or bindings.get(tx, dispatch.id).refused:
        return None
    found = routing.split_verdict_line(node_of(tx, dispatch), message)
    if not found or trouble_with_list(tx, dispatch, *found):
        return None
    return outcome_of(found[1], found[0])


def agent_ended(
    tx: Transaction,
    dispatch: Dispatch,
    message: str,
    error: str | None,
    source: Source,
    now: datetime,
    cause: Cause | None = None,
) -> None:
    """A locked dispatch's agent is known to have ended; `error` says how, if not by choice."""
    if dispatch.pending and (outcome := handoff_in(tx, dispatch, message)):
        settle(tx, dispatch, outcome, source, now)
        return
    keep_final_message(tx, dispatch, message, source, now)
    if not dispatch.pending:
        return
    detail = f"{UNSETTLED}: {one_line(error)}" if error else UNSETTLED
    kept = late_handoff(node_of(tx, dispatch), handoffs.get(tx, dispatch.id))
    if not error and (trouble := trouble_with_list(tx, dispatch, *kept)):
        detail = one_line(f"the handoff was refused, since {trouble.message}", 1000)
    settle(
        tx, dispatch, failure(Reason.STOPPED_WITHOUT_SETTLEMENT, detail, cause=cause), source, now
    )


def keep_final_message(
    tx: Transaction, dispatch: Dispatch, message: str, source: Source, now: datetime
) -> None:
    settled_itself = dispatch.state == State.COMPLETE or dispatch.reason == Reason.AGENT_ERROR
    if settled_itself or not message.strip():
        return
    if declared := routing.split_verdict_line(node_of(tx, dispatch), message):
        keep_late(tx, dispatch, *declared, source, now)
    elif handoffs.get(tx, dispatch.id).late_content is None:
        keep_late(tx, dispatch, message, None, source, now)
    elif not events.holds(tx, dispatch, message):
        # Keep it only as an event, so that `resume --accept` still finds the earlier handoff.
        events.append(tx, dispatch, "content_kept", source, now, content=message)
