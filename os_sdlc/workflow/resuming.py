"""Taking an implementation up again: at a node, or from a late handoff."""

import os
from datetime import datetime
from typing import NamedTuple

from os_sdlc.errors import Problem, nearest
from os_sdlc.ledger import (
    dependencies,
    dispatches,
    events,
    families,
    implementations,
    maps,
    resumptions,
)
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import (
    PASS,
    Dispatch,
    Implementation,
    ImplementationState,
    Map,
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
from os_sdlc.workflow.kinds import is_a_question, kind_of
from os_sdlc.workflow.kinds.preparation import is_preparation, with_preparation
from os_sdlc.workflow.transition import end_if_pending, reopen_unless_complete
from os_sdlc.worktrees.checking import is_planned
from os_sdlc.worktrees.readiness import is_prepared

_BEGIN_ANOTHER = "begin a new one; see how: os-sdlc start --help"


class Request(NamedTuple):
    at: str | None = None
    accept: int | None = None
    note: str = ""
    no_wait: bool = False
    map: Map | None = None  # to freeze in place of the one that it has
    place: Place | None = None


def check_resumable(
    tx: Transaction, caller: Caller, implementation: Implementation, request: Request
) -> None:
    """Raise whatever `resume` would. The caller asks this before it makes a worktree."""
    command, id = tx.location.command, implementation.id
    caller.may_steer(id, "resume")
    is_complete = implementation.state == ImplementationState.COMPLETE
    # A child that was stopped just after its landing must still complete, for its parent's sake.
    is_over = implementation.landed_commit and (is_complete or not implementation.parent_id)
    if is_over or (is_complete and not request.at):
        raise _already_complete(tx, implementation)
    for parent in families.ancestors(tx, implementation):
        if parent.state == ImplementationState.COMPLETE:
            message = (
                f"implementation {id} is a part of implementation {parent.id}, which is complete"
            )
            raise Problem("cannot_resume", message, _BEGIN_ANOTHER)
    for dispatch in dispatches.open_in(tx, implementation):
        if dispatch.started_at:
            message = f"implementation {id} is at work on dispatch {dispatch.id}"
            remedy = f"wait for it, or stop it first: {command('cancel', id)}"
            raise Problem("cannot_resume", message, remedy)
    if request.accept:
        _late_outcome(tx, implementation, dispatches.get(tx, request.accept))
    else:
        _target(tx, implementation, request)


def resume(tx: Transaction, caller: Caller, id: int, request: Request, now: datetime) -> None:
    implementation = implementations.get(tx, id, lock=True)
    check_resumable(tx, caller, implementation, request)
    if place := request.place:
        implementations.relocate(tx, id, place)
        events.append(tx, implementation, "moved", caller.source, now, f"to {place.directory}")
        implementation = implementation._replace(**place._asdict())
    if request.no_wait:
        _stop_waiting(tx, caller, implementation, now)
    if request.accept:
        _accept(tx, caller, implementation, dispatches.get(tx, request.accept), now)
        _prepare_before_going_on(tx, caller, implementation, now)
    else:
        node = _target(tx, implementation, request)
        why = f"{caller.title} resumed the implementation at {node}"
        cancel_open_dispatches(tx, caller, implementation, why, now)
        _reopen(tx, caller, implementation, f"at {node}", now, node)
        _go_to(tx, caller, id, request.map, node, now)
    if request.note.strip():
        events.append(tx, implementation, "noted", caller.source, now, content=request.note)


def _target(tx: Transaction, implementation: Implementation, request: Request) -> str:
    """The node where the work goes on, after any preparing."""
    frozen = maps.of(tx, implementation)
    map = request.map or frozen
    node = request.at or _failed_node(tx, implementation)
    if not (request.at and request.map) and _prepares(frozen, node):
        node = frozen.nodes[node].edges[PASS]
    stops = [each.name for each in map.stops if not is_preparation(each.kind)]
    history = dispatches.history(tx, implementation.id)
    worked = (each.started_at and not is_preparation(each.kind) for each in history)
    is_untouched = implementation.visit <= 1 or is_planned(implementation)
    if request.map and not request.at and is_untouched and not any(worked):
        return map.start
    if node not in stops:
        meant, id = nearest(node, stops), implementation.id
        flags = ("--map", request.map.source) if request.map else ()
        commands = [
            tx.location.command("resume", id, *flags, "--at", each)
            for each in ([meant] if meant else stops[:12])
        ]
        owner = f"the map '{map.name}'" if request.map else f"implementation {id}"
        remedy = choices.offer("enter one that it has", commands)
        raise Problem("unknown_node", f"{owner} has no node '{node}'", remedy)
    return node


def _prepares(map: Map, node: str) -> bool:
    return node in map.nodes and is_preparation(map.nodes[node].kind)


def _go_to(
    tx: Transaction, caller: Caller, id: int, fresh: Map | None, node: str, now: datetime
) -> None:
    implementation = implementations.get(tx, id)
    map = fresh or maps.of(tx, implementation)
    if fresh:
        events.append(tx, implementation, "remapped", caller.source, now, fresh.name)
    if _needs_preparing(tx, implementation, map):
        map = with_preparation(map, then=node)
        node = map.start
    resumptions.refreeze(tx, id, map)
    implementation = implementations.get(tx, id)
    is_due_a_question = is_a_question(map, node) and not dependencies.awaited(tx, id)
    if implementation.visit or is_due_a_question:
        enter(tx, implementation, node, caller.source, now)
    else:  # it never began, so it may wait again, and the scheduler begins it
        implementations.save_if_active(tx, implementation._replace(node=node))


def _needs_preparing(tx: Transaction, implementation: Implementation, map: Map) -> bool:
    if is_planned(implementation):
        return True
    worktree = tx.location.is_home_of(implementation) and implementation.worktree
    if not (implementation.branch and worktree):
        return False
    if not os.path.exists(worktree):
        return True
    return bool(map.prepare and not is_prepared(worktree, map.prepare))


def _prepare_before_going_on(
    tx: Transaction, caller: Caller, before: Implementation, now: datetime
) -> None:
    """After a late handoff was accepted, in a worktree that had to be restored."""
    after = implementations.get(tx, before.id)
    moved_on = after.active and after.visit > before.visit
    if moved_on and _needs_preparing(tx, after, maps.of(tx, after)):
        cancel_open_dispatches(tx, caller, after, "its worktree is prepared first", now)
        implementations.save_if_active(tx, after._replace(visit_counts={}))
        _go_to(tx, caller, after.id, None, after.node, now)


def _stop_waiting(
    tx: Transaction, caller: Caller, implementation: Implementation, now: datetime
) -> None:
    if implementation.visit and not is_planned(implementation):
        return  # it holds its predecessors' work, and must land after them
    if dropped := resumptions.unfinished_predecessors(tx, implementation.id):
        dependencies.drop(tx, implementation.id, dropped)
        detail = f"for {', '.join(map(str, dropped))}"
        events.append(tx, implementation, "stopped_waiting", caller.source, now, detail)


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
    nodes = maps.of(tx, implementation).nodes  # a fresh map may lack the nodes of older dispatches
    if not (causes and (node := nodes.get(causes[0].node))):
        return implementation.node
    # If a list of tasks was missing or bad, only the node that writes it can mend that.
    source = causes[0].reason == Reason.AGENT_ERROR and kind_of(node).source(node)
    return nodes[source or node.name].stop


def _reopen(
    tx: Transaction,
    caller: Caller,
    implementation: Implementation,
    how: str,
    now: datetime,
    node: str | None = None,
) -> Implementation:
    if implementation.state == ImplementationState.COMPLETE:
        if reopened := resumptions.reopen_if_unlanded(tx, implementation.id):
            events.append(tx, implementation, "resumed", caller.source, now, how, to_node=node)
    else:
        reopened = reopen_unless_complete(tx, implementation, how, caller.source, now, node)
    if not reopened:
        raise _already_complete(tx, implementation)
    return implementations.get(tx, implementation.id)


def _already_complete(tx: Transaction, implementation: Implementation) -> Problem:
    id = implementation.id
    if implementation.landed_commit:
        return Problem("cannot_resume", f"implementation {id} has landed", _BEGIN_ANOTHER)
    stops = (each for each in maps.of(tx, implementation).stops if not is_preparation(each.kind))
    commands = [tx.location.command("resume", id, "--at", each.name) for each in stops]
    remedy = choices.offer("to reopen it, name a node", commands[:12])
    return Problem("cannot_resume", f"implementation {id} is complete", remedy)
