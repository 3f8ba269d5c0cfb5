"""What a person can do: answer, extend, cancel and resume."""

from datetime import datetime, timedelta

from os_sdlc.errors import Problem, nearest
from os_sdlc.ledger import dispatches, events, implementations, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    MAX_MINUTES,
    Dispatch,
    Implementation,
    ImplementationState,
    Outcome,
    Place,
    Reason,
    Worker,
    failure,
)
from os_sdlc.text import timestamp
from os_sdlc.workflow import choices, routing
from os_sdlc.workflow.accepting import late_outcome
from os_sdlc.workflow.advancing import enter, route_on
from os_sdlc.workflow.callers import Caller
from os_sdlc.workflow.claims import already_settled
from os_sdlc.workflow.settling import (
    keep_late,
    node_of,
    not_a_verdict,
    outcome_of,
    settle,
    wrong_kind,
)
from os_sdlc.workflow.transition import end_if_pending, finish_if_active, reopen_unless_complete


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


def extend(
    tx: Transaction, caller: Caller, dispatch_id: int, minutes: float, now: datetime
) -> Dispatch:
    dispatch = dispatches.lock(tx, dispatch_id)
    caller.may_steer(dispatch.implementation_id, "extend")
    if not dispatch.pending:
        raise already_settled(tx, dispatch, "it is too late to extend it")
    if not (dispatch.deadline_at and dispatch.allowed_seconds):
        message = f"dispatch {dispatch_id} has no deadline"
        raise Problem("no_deadline", message, "leave it: it waits for as long as it takes")
    if not 0 < minutes <= MAX_MINUTES or dispatch.allowed_seconds / 60 > 10 * MAX_MINUTES:
        message = f"can't extend a deadline by {minutes:g} minutes"
        raise Problem(
            "bad_minutes", message, f"give a number above 0, up to {MAX_MINUTES} (a year)"
        )
    deadline = dispatch.deadline_at + timedelta(minutes=minutes)
    # The allowance grows too, or a claim, which restarts the clock, would undo this.
    allowed = dispatch.allowed_seconds + minutes * 60
    dispatch = dispatch._replace(deadline_at=deadline, allowed_seconds=allowed)
    dispatches.save_if_pending(tx, dispatch)
    events.append(tx, dispatch, "extended", caller.source, now, f"to {timestamp(deadline)}")
    return dispatch


def cancel(tx: Transaction, caller: Caller, implementation_id: int, now: datetime) -> bool:
    """Return False if it had finished already."""
    implementation = implementations.get(tx, implementation_id, lock=True)
    caller.may_steer(implementation_id, "cancel")
    _cancel_open(tx, caller, implementation, f"{caller.title} cancelled the implementation", now)
    return finish_if_active(tx, implementation, ImplementationState.CANCELLED, caller.source, now)


def _cancel_open(
    tx: Transaction, caller: Caller, implementation: Implementation, why: str, now: datetime
) -> None:
    for dispatch in dispatches.open_in(tx, implementation):
        end_if_pending(tx, dispatch, failure(Reason.CANCELLED, why), caller.source, now)


def check_resumable(
    tx: Transaction,
    caller: Caller,
    implementation: Implementation,
    node: str | None,
    accept: int | None,
) -> None:
    """Raise whatever `resume` would. The caller asks this before it makes a worktree."""
    command, id = tx.location.command, implementation.id
    caller.may_steer(id, "resume")
    if implementation.state == ImplementationState.COMPLETE:
        raise _already_complete(implementation)
    for dispatch in dispatches.open_in(tx, implementation):
        if dispatch.started_at:
            message = f"implementation {id} is at work on dispatch {dispatch.id}"
            remedy = f"wait for it, or stop it first: {command('cancel', id)}"
            raise Problem("cannot_resume", message, remedy)
    stops = [each.name for each in maps.of(tx, implementation).stops]
    if node and node not in stops:
        meant = nearest(node, stops)
        commands = [command("resume", id, "--at", each) for each in ([meant] if meant else stops)]
        message = f"implementation {id} has no node '{node}'"
        raise Problem(
            "unknown_node", message, choices.offer("enter one that it has", commands[:12])
        )
    if accept:
        _late_outcome(tx, implementation, dispatches.get(tx, accept))


def resume(
    tx: Transaction,
    caller: Caller,
    implementation_id: int,
    now: datetime,
    *,
    node: str | None = None,
    accept: int | None = None,
    place: Place | None = None,
) -> None:
    implementation = implementations.get(tx, implementation_id, lock=True)
    check_resumable(tx, caller, implementation, node, accept)
    if place:
        implementations.relocate(tx, implementation_id, place)
        events.append(tx, implementation, "moved", caller.source, now, f"to {place.directory}")
    if accept:
        _accept(tx, caller, implementation, dispatches.get(tx, accept), now)
        return
    node = node or _failed_node(tx, implementation)
    _cancel_open(
        tx, caller, implementation, f"{caller.title} resumed the implementation at {node}", now
    )
    enter(
        tx, _reopen(tx, caller, implementation, f"at {node}", now, node), node, caller.source, now
    )


def _late_outcome(tx: Transaction, implementation: Implementation, failed: Dispatch) -> Outcome:
    outcome = late_outcome(tx, implementation, failed)
    if isinstance(outcome, str):
        remedy = f"do the step again instead: {tx.location.command('resume', implementation.id)}"
        raise Problem("cannot_accept", f"can't accept dispatch {failed.id}: {outcome}", remedy)
    return outcome


def _accept(
    tx: Transaction, caller: Caller, implementation: Implementation, failed: Dispatch, now: datetime
) -> None:
    """Route on a failed dispatch's late handoff, stored as a new, complete dispatch."""
    outcome = _late_outcome(tx, implementation, failed)
    # In the same visit, the open dispatches are its sibling branches, and they go on.
    if failed.visit != implementation.visit:
        _cancel_open(
            tx, caller, implementation, f"{caller.title} accepted dispatch {failed.id}", now
        )
    implementation = _reopen(tx, caller, implementation, f"accepting dispatch {failed.id}", now)
    node = node_of(tx, failed)
    new = dispatches.add(
        tx, implementation.id, failed.visit, node, Worker.AGENT, None, now, accepted_late=True
    )
    end_if_pending(tx, new, outcome, caller.source, now)
    route_on(tx, implementation, dispatches.get(tx, new.id), caller.source, now)


def _failed_node(tx: Transaction, implementation: Implementation) -> str:
    if implementation.state == ImplementationState.CANCELLED:
        return implementation.node
    recent = dispatches.leading_up_to(tx, implementation)
    failures = [each for each in recent if each.reason not in (None, Reason.CANCELLED)]
    # Prefer the failure that began it to a node that it then reached with no visits left.
    causes = [each for each in failures if each.reason != Reason.MAX_VISITS_EXCEEDED] or failures
    if not causes:
        return implementation.node
    return node_of(tx, causes[0]).stop


def _reopen(
    tx: Transaction,
    caller: Caller,
    implementation: Implementation,
    how: str,
    now: datetime,
    node: str | None = None,
) -> Implementation:
    if not reopen_unless_complete(tx, implementation, how, caller.source, now, node):
        raise _already_complete(implementation)
    return implementations.get(tx, implementation.id)


def _already_complete(implementation: Implementation) -> Problem:
    remedy = "begin a new one; see how: os-sdlc start --help"
    return Problem("cannot_resume", f"implementation {implementation.id} is complete", remedy)
