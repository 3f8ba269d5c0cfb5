"""Taking an implementation up again: at a node, or from a late handoff."""

from datetime import datetime

from os_sdlc.errors import Problem, nearest
from os_sdlc.ledger import dispatches, events, implementations, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    Dispatch,
    Implementation,
    ImplementationState,
    Outcome,
    Place,
    Reason,
    Worker,
)
from os_sdlc.workflow import choices
from os_sdlc.workflow.accepting import late_outcome
from os_sdlc.workflow.advancing import enter, route_on
from os_sdlc.workflow.callers import Caller
from os_sdlc.workflow.cancelling import cancel_open_dispatches
from os_sdlc.workflow.settling import (
    node_of,
)
from os_sdlc.workflow.transition import end_if_pending, reopen_unless_complete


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
    cancel_open_dispatches(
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
        cancel_open_dispatches(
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
