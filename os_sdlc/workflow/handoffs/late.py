"""A handoff that can't settle its dispatch: keeping it, and letting a person accept it."""

from collections.abc import Mapping
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, events, handoffs, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import (
    ERROR,
    QUESTION,
    Dispatch,
    EventKind,
    Node,
    Outcome,
    Reason,
    Source,
    State,
    Task,
    Worker,
)
from os_sdlc.workflow.engine import routing
from os_sdlc.workflow.engine.refusals import not_a_verdict, task_list_error, wrong_kind
from os_sdlc.workflow.engine.transitions import note_follow_ups
from os_sdlc.workflow.handoffs.verdict_line import split_verdict_line
from os_sdlc.workflow.kinds import allowed_verdicts, target_of
from os_sdlc.workflow.steps import explain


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
    if not content.strip() or (tx.as_stored(content), verdict) in known:
        return
    note_follow_ups(tx, dispatch, content, now)
    # `resume --accept` needs a verdict, so content without one never replaces content with one.
    node = maps.node_of(tx, dispatch)
    usable = allowed_verdicts(node)
    if verdict in usable or late_handoff(node, kept)[1] not in usable:
        handoffs.set_late(tx, dispatch.id, content, verdict)
    elif events.has_content(tx, dispatch, content):
        return
    events.append(
        tx, dispatch, EventKind.CONTENT_KEPT, source, now, verdict=verdict, content=content
    )


def late_handoff(node: Node, kept: handoffs.Handoff) -> tuple[str | None, str | None]:
    """The late content and its verdict, which may have been stored as the content's last line."""
    content, verdict = kept.late_content, kept.late_verdict
    declared = split_verdict_line(node, content) if content and not verdict else None
    return declared or (content, verdict)


def keep_final_message(
    tx: Transaction, dispatch: Dispatch, message: str, source: Source, now: datetime
) -> None:
    settled_itself = dispatch.state == State.COMPLETE or dispatch.reason == Reason.AGENT_ERROR
    if settled_itself or not message.strip():
        return
    if declared := split_verdict_line(maps.node_of(tx, dispatch), message):
        keep_late(tx, dispatch, *declared, source, now)
    elif handoffs.get(tx, dispatch.id).late_content is None:
        keep_late(tx, dispatch, message, None, source, now)
    elif not events.has_content(tx, dispatch, message):
        # Keep it only as an event, so that `resume --accept` still finds the earlier handoff.
        events.append(tx, dispatch, EventKind.CONTENT_KEPT, source, now, content=message)


def acceptable(tx: Transaction, task: Task) -> list[Dispatch]:
    """The failures that led to where it stands, and whose late handoffs could undo that."""
    return [
        each
        for each in dispatches.leading_up_to(tx, task)
        if isinstance(late_outcome(tx, task, each), Outcome)
    ]


def late_outcome(tx: Transaction, task: Task, failed: Dispatch) -> Outcome | str:
    """What accepting the dispatch's late handoff would record, or why it can't be accepted."""
    if failed.task_id != task.id:
        return f"it belongs to task {failed.task_id}"
    if failed.state != State.FAILED or failed.worker != Worker.AGENT:
        return "it is not an agent's failed dispatch"
    nodes = maps.of(tx, task).nodes
    if failed.node not in nodes:
        return f"the map no longer has its node, {failed.node}"
    node = node_of(tx, failed)
    content, given = late_handoff(node, handoffs.get(tx, failed.id))
    if not content:
        return "it has no late handoff"
    # A final message that names no verdict must not get the node's only verdict by default.
    verdict = given and routing.declared(node, given)
    if not verdict or verdict == ERROR:
        return f"its late handoff has no verdict to route on ({given or 'none'})"
    if trouble := task_list_error(tx, failed, content, verdict):
        return trouble.message
    beside = dispatches.of_visit(tx, task.id, failed.visit).values()
    asks = verdict == QUESTION or any(each.asked for each in beside)
    stays = asks and not target_of(maps.of(tx, task), nodes[node.routing_name], QUESTION)
    if stays and failed.visit != task.visit:
        return f"a question would keep it at {node.routing_name}, which it has left"
    for later in dispatches.history(tx, task.id):
        if later.id > failed.id and _supersedes(later, failed, nodes):
            return f"dispatch {later.id} came after it"
    return Outcome(verdict, content, detail=f"late handoff of dispatch {failed.id}")


def _supersedes(later: Dispatch, failed: Dispatch, nodes: Mapping[str, Node]) -> bool:
    if later.visit == failed.visit:
        return later.node == failed.node  # it was accepted already
    # If the node, or any of its branches, has completed since, the late verdict is out of date.
    if later.state == State.COMPLETE:
        return (
            later.node in nodes
            and nodes[later.node].routing_name == nodes[failed.node].routing_name
        )
    untried = later.reason == Reason.CANCELLED and later.started_at is None
    attempted = later.deadline_at is not None and later.worker != Worker.PERSON and not untried
    return attempted and later.state == State.FAILED


def keep_and_explain(
    tx: Transaction,
    dispatch: Dispatch,
    given: str | None,
    content: str,
    bad_list: Problem | None,
    now: datetime,
) -> Problem | None:
    """Return the refusal. A dispatch that has ended has none: its agent only came late."""
    node = maps.node_of(tx, dispatch)
    verdict = routing.declared(node, given)
    keep_late(tx, dispatch, content, verdict or given, Source.AGENT, now)
    if not dispatch.pending:
        return None
    if dispatch.worker != Worker.AGENT:
        return wrong_kind(tx, dispatch)
    if verdict and bad_list:
        return _bad_list(tx, dispatch, verdict, bad_list)
    remedy = _how_to_hand_in_again(tx, dispatch, node, content)
    return not_a_verdict(dispatch, node, given, remedy)


def _bad_list(tx: Transaction, dispatch: Dispatch, verdict: str, trouble: Problem) -> Problem:
    command, file = tx.location.command, explain.handoff_file(tx.location, dispatch)
    message = f"the handoff is kept, but {trouble.message}; dispatch {dispatch.id} is still open"
    advice = f"{trouble.remedy}. Hand it in again whole, or mend it in a file, between these"
    fetch = f"{command('handoff', dispatch.id, '--late')} > {file}"
    again = f"{command('subagent-stop', dispatch.id, '--verdict', verdict)} --file {file}"
    tx.location.subfolder("handoffs")
    return Problem(trouble.code, message, explain.offer_commands(advice, [fetch, again]))


def _how_to_hand_in_again(tx: Transaction, dispatch: Dispatch, node: Node, content: str) -> str:
    commands = explain.stop_commands(tx.location, dispatch, node)
    if handoffs.get(tx, dispatch.id).late_content == tx.as_stored(content):
        kept = tx.location.command("handoff", dispatch.id, "--late")
        piped = [f"{kept} | {command}" for command in commands]
        return explain.offer_commands("your handoff is kept, so run one of these", piped)
    file = explain.handoff_file(tx.location, dispatch)
    from_file = [f"{command} --file {file}" for command in commands]
    return explain.offer_commands(f"write your handoff to {file}, and run one of these", from_file)
