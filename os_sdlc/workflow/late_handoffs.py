"""Keeping what an agent handed in, when that did not settle its dispatch."""

from datetime import datetime

from os_sdlc.ledger import events, handoffs, maps
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.model import ERROR, Dispatch, Node, Reason, Source, State
from os_sdlc.workflow.verdict_line import split_verdict_line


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
    node = maps.node_of(tx, dispatch)
    usable = (*node.verdicts, ERROR)
    if verdict in usable or late_handoff(node, kept)[1] not in usable:
        handoffs.set_late(tx, dispatch.id, content, verdict)
    elif events.holds(tx, dispatch, content):
        return
    events.append(tx, dispatch, "content_kept", source, now, verdict=verdict, content=content)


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
    elif not events.holds(tx, dispatch, message):
        # Keep it only as an event, so that `resume --accept` still finds the earlier handoff.
        events.append(tx, dispatch, "content_kept", source, now, content=message)
