"""A handoff that can't settle its dispatch: it is kept, and its agent is told how to go on."""

from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.ledger import handoffs, maps
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.model import Dispatch, Node, Source, Worker
from os_sdlc.workflow import choices, routing
from os_sdlc.workflow.late_handoffs import keep_late
from os_sdlc.workflow.refusals import not_a_verdict, wrong_kind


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
    command, file = tx.location.command, choices.handoff_file(tx.location, dispatch)
    message = f"the handoff is kept, but {trouble.message}; dispatch {dispatch.id} is still open"
    advice = f"{trouble.remedy}. Hand it in again whole, or mend it in a file, between these"
    fetch = f"{command('handoff', dispatch.id, '--late')} > {file}"
    again = f"{command('subagent-stop', dispatch.id, '--verdict', verdict)} --file {file}"
    tx.location.subfolder("handoffs")
    return Problem(trouble.code, message, choices.offer(advice, [fetch, again]))


def _how_to_hand_in_again(tx: Transaction, dispatch: Dispatch, node: Node, content: str) -> str:
    commands = choices.stop_commands(tx.location, dispatch, node)
    if handoffs.get(tx, dispatch.id).late_content == storable(content):
        kept = tx.location.command("handoff", dispatch.id, "--late")
        piped = [f"{kept} | {command}" for command in commands]
        return choices.offer("your handoff is kept, so run one of these", piped)
    file = choices.handoff_file(tx.location, dispatch)
    from_file = [f"{command} --file {file}" for command in commands]
    return choices.offer(f"write your handoff to {file}, and run one of these", from_file)
