"""What it means when an agent stops, ends, or loses its session."""

from datetime import datetime

from os_sdlc.hosts.events import Ended, LaunchRefused, Reply, SessionOver, Stopping
from os_sdlc.hosts.records import Turn, TurnState
from os_sdlc.hosts.transcripts import probe, will_be_woken
from os_sdlc.ledger import bindings, dispatches, events, tasks
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Activity, Dispatch, EventKind, Source
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.handoffs.late import keep_final_message
from os_sdlc.workflow.handoffs.submit import agent_ended, handoff_in
from os_sdlc.workflow.hooks import guards
from os_sdlc.workflow.hooks.binding import dispatch_of, give_back
from os_sdlc.workflow.steering.notes import undelivered
from os_sdlc.workflow.steps.explain import how_to_settle
from os_sdlc.workflow.sweep.reconcile import last_words


def stop(tx: Transaction, event: Stopping, now: datetime) -> Reply | None:
    agent = event.agent
    dispatch = dispatch_of(tx, agent, now) if agent.id else None
    open_gates = guards.gates_of_thread(tx, agent.id)
    for running in event.tasks:
        open_gates += guards.gates_in_background(tx, running)
    if dispatch and dispatch.pending:
        binding = bindings.get(tx, dispatch.id)
        if binding.refused != bool(open_gates):
            bindings.save(tx, binding._replace(refused=bool(open_gates)))
    guards.mark_if_ours(tx, agent)
    # A fenced agent could not wait for its gate, so it must be let go.
    if not guards.cut_off_from(tx, agent) and (refusal := guards.refuse_stop(tx, open_gates)):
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
    # The runner sees its own agent exit and knows why, and may wait a usage limit out.
    if not dispatch.is_supervised:
        error = "its gate was still running" if open_gates else None
        agent_ended(tx, dispatch, event.message, error, Source.HOOK, now)
    return None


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
        events.append(tx, dispatch, EventKind.REMINDED, source, now, content=message or None)
    directory = tasks.get(tx, dispatch.task_id).directory
    how = how_to_settle(tx.location.seen_from(directory), dispatch, node)
    return f"Dispatch {dispatch.id} is not settled, and fails if you stop now. {how}"


def end(tx: Transaction, event: Ended, now: datetime) -> Dispatch | None:
    """Return the agent's dispatch, if it has one."""
    dispatch = dispatch_of(tx, event.agent, now)
    if dispatch and not dispatch.is_supervised:
        cause = event.diagnosis
        if event.cause and not cause:  # its parent may hear of a failure first, and not why
            cause = _own_turn(tx, bindings.get(tx, dispatch.id), dispatch).cause
        agent_ended(tx, dispatch, event.message, event.cause, Source.HOOK, now, cause)
    return dispatch


def _at_work_in(tx: Transaction, session_id: str) -> list[tuple[Binding, Dispatch]]:
    """The session's pending dispatches, locked."""
    found = [
        (dispatch.task_id, dispatch.id)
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


def notes_for_conversation(dispatch_id: int, tx: Transaction, now: datetime) -> str:
    return undelivered(tx, dispatches.get(tx, dispatch_id), Source.RUNNER, now)


def before_conversation_ends(
    dispatch_id: int, last_words: str, after_a_refusal: str, tx: Transaction, now: datetime
) -> tuple[str, bool]:
    """What to prompt it with, if anything; and whether a gate of its own still runs."""
    dispatch = dispatches.lock(tx, dispatch_id)
    if not dispatch.pending:
        return "", False
    open_gates = guards.gates_of_dispatch(tx, dispatch_id)
    news = (
        after_a_refusal,
        notes_for_conversation(dispatch_id, tx, now),
        guards.refuse_stop(tx, open_gates),
    )
    if (prompt := "\n\n".join(filter(None, news))) or open_gates:
        return prompt, bool(open_gates)
    return reminder(tx, dispatch, last_words, None, Source.RUNNER, now) or "", False
