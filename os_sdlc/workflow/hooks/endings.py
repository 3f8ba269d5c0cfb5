"""What it means when an agent stops, ends, or loses its session."""

from datetime import datetime

from os_sdlc.hosts.events import Ended, LaunchRefused, Reply, SessionOver, Stopping
from os_sdlc.hosts.transcripts import probe, will_be_woken
from os_sdlc.hosts.turns import Turn, TurnState
from os_sdlc.ledger import bindings, dispatches, events, implementations
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Activity, Dispatch, Source
from os_sdlc.workflow import claims
from os_sdlc.workflow.agent_endings import agent_ended, handoff_in
from os_sdlc.workflow.hooks import fencing, stop_guard, tool_calls
from os_sdlc.workflow.hooks.binding import dispatch_of, give_back
from os_sdlc.workflow.inspection import last_words
from os_sdlc.workflow.late_handoffs import keep_final_message


def stop(tx: Transaction, event: Stopping, now: datetime) -> Reply | None:
    agent = event.agent
    dispatch = dispatch_of(tx, agent, now) if agent.id else None
    open_gates = stop_guard.gates_of_thread(tx, agent.id)
    open_gates += stop_guard.gates_in_tasks(tx, event.tasks)
    if dispatch and dispatch.pending:
        binding = bindings.get(tx, dispatch.id)
        if binding.refused != bool(open_gates):
            bindings.save(tx, binding._replace(refused=bool(open_gates)))
    tool_calls.mark_if_ours(tx, agent)
    # A fenced agent could not wait for its gate, so it must be let go.
    if not fencing.cut_off_from(tx, agent) and (refusal := stop_guard.refuse(tx, open_gates)):
        return Reply(refusal, refuses=True)

    if not dispatch:
        return None
    claims.set_activity(tx, dispatch, Activity.WORKING, Source.HOOK, now)
    if event.will_be_woken:
        if handoff_in(tx, dispatch, event.message):  # it may never say that again
            keep_final_message(tx, dispatch, event.message, Source.HOOK, now)
        return None
    may_remind = dispatch.pending and not open_gates
    if may_remind and (
        words := reminder(tx, dispatch, event.message, event.after_refusal, Source.HOOK, now)
    ):
        return Reply(words, refuses=True)
    if not _is_the_runners(dispatch):
        cause = "its gate was still running" if open_gates else None
        agent_ended(tx, dispatch, event.message, cause, Source.HOOK, now)
    return None


def _is_the_runners(dispatch: Dispatch) -> bool:
    """The runner sees its agent exit and knows why, and may wait a usage limit out."""
    return dispatch.lock_path is not None


def reminder(
    tx: Transaction,
    dispatch: Dispatch,
    message: str,
    after_refusal: bool | None,
    source: Source,
    now: datetime,
) -> str | None:
    node, binding = node_of(tx, dispatch), bindings.get(tx, dispatch.id)
    # A hook that is installed twice tells of one stop twice; the second must not fail it.
    used = binding.reminded and after_refusal is not False
    if not node.remind or used or handoff_in(tx, dispatch, message):
        return None
    if not binding.reminded:
        bindings.save(tx, binding._replace(reminded=True))
        events.append(tx, dispatch, "reminded", source, now, content=message or None)
    from os_sdlc.workflow.choices import how_to_settle

    directory = implementations.get(tx, dispatch.implementation_id).directory
    how = how_to_settle(tx.location.seen_from(directory), dispatch, node)
    return f"Dispatch {dispatch.id} is not settled, and fails if you stop now. {how}"


def end(tx: Transaction, event: Ended, now: datetime) -> Dispatch | None:
    """Return the agent's dispatch, if it has one."""
    dispatch = dispatch_of(tx, event.agent, now)
    if dispatch and not _is_the_runners(dispatch):
        cause = event.diagnosis
        if event.cause and not cause:  # its parent may hear of a failure first, and not why
            cause = _own_turn(tx, bindings.get(tx, dispatch.id), dispatch).cause
        agent_ended(tx, dispatch, event.message, event.cause, Source.HOOK, now, cause)
    return dispatch


def _at_work_in(tx: Transaction, session_id: str) -> list[tuple[Binding, Dispatch]]:
    """The session's pending dispatches, locked."""
    found = [
        (dispatch.implementation_id, dispatch.id)
        for binding, dispatch in bindings.watched_here(tx)
        if session_id and binding.session_id == session_id
    ]
    locked = [dispatches.lock(tx, id) for _, id in sorted(found)]
    return [(bindings.get(tx, each.id), each) for each in locked if each.pending]


def _own_turn(tx: Transaction, binding: Binding, dispatch: Dispatch) -> Turn:
    turn = probe(binding.transcript or "", binding.host)
    earlier = turn.at is not None and turn.at + tx.skew() < dispatch.created_at
    return turn if turn.ended and not earlier else Turn()


def end_session(tx: Transaction, event: SessionOver, now: datetime) -> None:
    for binding, dispatch in _at_work_in(tx, event.session_id):
        goes_on = (
            binding.agent_id == event.session_id or dispatch.activity == Activity.NEEDS_RESPONSE
        )
        if (event.only_foreground and not binding.foreground) or (event.resumed and goes_on):
            continue
        if dispatch.started_at is None:
            give_back(tx, LaunchRefused(binding.launch_id or "", dispatch.id), now)
            continue
        turn = _own_turn(tx, binding, dispatch)
        message, error = last_words(turn)
        if will_be_woken(binding.transcript or "", binding.host):
            keep_final_message(tx, dispatch, message, Source.HOOK, now)
            message = ""  # it spoke before its own work had ended
        agent_ended(tx, dispatch, message, error or event.cause, Source.HOOK, now, turn.cause)


def leave_session(tx: Transaction, session_id: str) -> None:
    """Detach its subagents, which run on. Otherwise resuming the session would fail them."""
    for binding, _ in _at_work_in(tx, session_id):
        if binding.agent_id not in (None, session_id):
            bindings.save(tx, binding._replace(session_id=None))


def end_broken_turns(tx: Transaction, session_id: str, now: datetime) -> None:
    """A host may fire no hook for a subagent's API error, so read that from its transcript."""
    for binding, dispatch in _at_work_in(tx, session_id):
        turn = _own_turn(tx, binding, dispatch)
        if turn.state in (TurnState.FAILED, TurnState.ABORTED):
            agent_ended(tx, dispatch, *last_words(turn), Source.HOOK, now, turn.cause)
