"""Taking a task up again: at a node, or from a late handoff."""

import os
from datetime import datetime
from typing import NamedTuple

from os_sdlc.errors import Problem, nearest
from os_sdlc.ledger import dependencies, dispatches, events, families, landings, maps, queue, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import (
    CONFLICT,
    FAIL,
    PASS,
    Dispatch,
    EventKind,
    Map,
    Outcome,
    Place,
    Reason,
    Task,
    TaskState,
    Worker,
)
from os_sdlc.workflow.engine.callers import REPLACE_A_CHECK, Caller
from os_sdlc.workflow.engine.routing import enter, route_on
from os_sdlc.workflow.engine.transitions import end_if_pending, reopen_if_resumable
from os_sdlc.workflow.handoffs.late import late_outcome
from os_sdlc.workflow.kinds import is_a_question, kind_of, may_edit
from os_sdlc.workflow.steering.approval import (
    approve_if_sent_to_land,
    require_a_person_if_held,
    stopped_at_a_hold,
)
from os_sdlc.workflow.steering.control import cancel_open_dispatches, require_a_person_to_set_going
from os_sdlc.workflow.steps import explain
from os_sdlc.workflow.workspace.preparation import is_preparation, with_preparation

_BEGIN_ANOTHER = "begin a new one; see how: os-sdlc start --help"


class Request(NamedTuple):
    at: str | None = None
    accept: int | None = None
    note: str = ""
    no_wait: bool = False
    map: Map | None = None  # to freeze in place of the one that it has
    place: Place | None = None
    start_commit: str | None = None  # of a task that was reverted, now that its work is restored


def check_resumable(tx: Transaction, caller: Caller, task: Task, request: Request) -> None:
    """Raise whatever `resume` would. The caller asks this before it makes a worktree."""
    command, id = tx.location.command, task.id
    caller.may_steer(id, "resume")
    require_a_person_if_held(tx, caller, task, "resume")
    require_a_person_to_set_going(tx, caller, task, "resume")
    if request.map:
        caller.require_a_person(REPLACE_A_CHECK)
    is_complete = task.state == TaskState.COMPLETE
    # One that was stopped after its landing must still complete, since others wait for that.
    has_landed = task.landed_commit and not task.reverted_at
    if is_complete and (has_landed or not request.at):
        raise _already_complete(tx, task)
    for parent in families.ancestors(tx, task):
        if parent.state == TaskState.COMPLETE:
            message = f"task {id} is a part of task {parent.id}, which is complete"
            raise Problem("cannot_resume", message, _BEGIN_ANOTHER)
    if is_complete and queue.is_queued(tx, id):  # an agent would edit what is being checked
        message = f"the work of task {id} is being landed"
        raise Problem("cannot_resume", message, "wait for that, and run this again")
    for dispatch in dispatches.open_in(tx, task):
        if dispatch.started_at:
            message = f"task {id} is at work on dispatch {dispatch.id}"
            remedy = f"wait for it, or stop it first: {command('cancel', id)}"
            raise Problem("cannot_resume", message, remedy)
    if request.accept:
        _late_outcome(tx, task, dispatches.get(tx, request.accept))
    else:
        _target(tx, task, request)


def resume_task(tx: Transaction, caller: Caller, id: int, request: Request, now: datetime) -> None:
    task = tasks.get(tx, id, lock=True)
    check_resumable(tx, caller, task, request)
    queue.forget_red_bases(tx)
    if task.reverted_at:
        landings.forget_if_reverted(tx, id, request.start_commit or task.start_commit)
        task = tasks.get(tx, id)
    if place := request.place:
        tasks.relocate(tx, id, place)
        events.append(tx, task, EventKind.MOVED, caller.source, now, f"to {place.directory}")
        task = task._replace(**place._asdict())
    if request.no_wait:
        _stop_waiting(tx, caller, task, now)
    if request.accept:
        _accept(tx, caller, task, dispatches.get(tx, request.accept), now)
        _prepare_before_going_on(tx, caller, task, now)
    else:
        node, was_held = _target(tx, task, request), stopped_at_a_hold(tx, task)
        why = f"{caller.title} resumed the task at {node}"
        cancel_open_dispatches(tx, caller, task, why, now)
        _reopen(tx, caller, task, f"at {node}", now, node)
        _go_to(tx, caller, id, request.map, node, now)
        if was_held:
            approve_if_sent_to_land(tx, id, now)
    if request.note.strip():
        events.append(tx, task, EventKind.NOTED, caller.source, now, content=request.note)


def _target(tx: Transaction, task: Task, request: Request) -> str:
    """The node where the work goes on, after any preparing."""
    frozen = maps.of(tx, task)
    map = request.map or frozen
    node = request.at or node_to_resume_at(tx, task)
    if not (request.at and request.map) and _prepares(frozen, node):
        node = frozen.nodes[node].edges[PASS]
    stops = [each.name for each in map.routable_nodes if not is_preparation(each.kind)]
    history = dispatches.history(tx, task.id)
    worked = (each.started_at and not is_preparation(each.kind) for each in history)
    is_untouched = task.visit <= 1 or task.lacks_its_worktree
    if request.map and not request.at and is_untouched and not any(worked):
        return map.start
    if node not in stops:
        meant, id = nearest(node, stops), task.id
        flags = ("--map", request.map.source) if request.map else ()
        commands = [
            tx.location.command("resume", id, *flags, "--at", each)
            for each in ([meant] if meant else stops[:12])
        ]
        owner = f"the map '{map.name}'" if request.map else f"task {id}"
        remedy = explain.offer_commands("enter one that it has", commands)
        raise Problem("unknown_node", f"{owner} has no node '{node}'", remedy)
    return node


def _prepares(map: Map, node: str) -> bool:
    return node in map.nodes and is_preparation(map.nodes[node].kind)


def _go_to(
    tx: Transaction, caller: Caller, id: int, fresh: Map | None, node: str, now: datetime
) -> None:
    task = tasks.get(tx, id)
    map = fresh or maps.of(tx, task)
    if fresh:
        events.append(tx, task, EventKind.REMAPPED, caller.source, now, fresh.name)
    if _needs_preparing(tx, task, map):
        map = with_preparation(map, then=node)
        node = map.start
    maps.refreeze(tx, id, map)
    task = tasks.get(tx, id)
    is_due_a_question = is_a_question(map, node) and not dependencies.awaited(tx, id)
    if task.visit or is_due_a_question:
        enter(tx, task, node, caller.source, now)
    else:  # it never began, so it may wait again, and the scheduler begins it
        tasks.save_if_active(tx, task._replace(node=node))


def _needs_preparing(tx: Transaction, task: Task, map: Map) -> bool:
    from os_sdlc.worktrees.furnish import is_prepared

    if task.lacks_its_worktree:
        return True
    worktree = tx.location.is_home_of(task) and task.worktree
    if not (task.branch and worktree):
        return False
    if not os.path.exists(worktree):
        return True
    return bool(map.prepare and not is_prepared(worktree, map.prepare))


def _prepare_before_going_on(tx: Transaction, caller: Caller, before: Task, now: datetime) -> None:
    """After a late handoff was accepted, in a worktree that had to be restored."""
    after = tasks.get(tx, before.id)
    moved_on = after.active and after.visit > before.visit
    if moved_on and _needs_preparing(tx, after, maps.of(tx, after)):
        cancel_open_dispatches(tx, caller, after, "its worktree is prepared first", now)
        tasks.save_if_active(tx, after._replace(visit_counts={}))
        _go_to(tx, caller, after.id, None, after.node, now)


def _stop_waiting(tx: Transaction, caller: Caller, task: Task, now: datetime) -> None:
    if task.visit and not task.lacks_its_worktree:
        return  # it holds its predecessors' work, and must land after them
    earlier = dependencies.predecessors(tx, task.id)
    if dropped := [each.id for each in earlier if each.state != TaskState.COMPLETE]:
        dependencies.drop(tx, task.id, dropped)
        detail = f"for {', '.join(map(str, dropped))}"
        events.append(tx, task, EventKind.STOPPED_WAITING, caller.source, now, detail)


def _late_outcome(tx: Transaction, task: Task, failed: Dispatch) -> Outcome:
    outcome = late_outcome(tx, task, failed)
    if isinstance(outcome, str):
        remedy = f"do the step again instead: {tx.location.command('resume', task.id)}"
        raise Problem("cannot_accept", f"can't accept dispatch {failed.id}: {outcome}", remedy)
    return outcome


def _accept(tx: Transaction, caller: Caller, task: Task, failed: Dispatch, now: datetime) -> None:
    """Route on a failed dispatch's late handoff, stored as a new, complete dispatch."""
    outcome = _late_outcome(tx, task, failed)
    # In the same visit, the open dispatches are its sibling branches, and they go on.
    if failed.visit != task.visit:
        cancel_open_dispatches(
            tx, caller, task, f"{caller.title} accepted dispatch {failed.id}", now
        )
    task = _reopen(tx, caller, task, f"accepting dispatch {failed.id}", now)
    node = node_of(tx, failed)
    new = dispatches.add(
        tx, task.id, failed.visit, node, Worker.AGENT, None, now, accepted_late=True
    )
    end_if_pending(tx, new, outcome, caller.source, now)
    route_on(tx, task, dispatches.get(tx, new.id), caller.source, now)


def node_to_resume_at(tx: Transaction, task: Task) -> str:
    if task.state == TaskState.CANCELLED:
        return task.node
    asking = explain.open_questions(tx, task)
    recent = dispatches.leading_up_to(tx, task)
    failures = asking or [each for each in recent if each.reason not in (None, Reason.CANCELLED)]
    # Prefer the failure that began it to a node that it then reached with no visits left.
    causes = [each for each in failures if each.reason != Reason.MAX_VISITS_EXCEEDED] or failures
    nodes = maps.of(tx, task).nodes  # a fresh map may lack the nodes of older dispatches
    if not (causes and (node := nodes.get(causes[0].node))):
        return task.node
    # If a list of tasks was missing or bad, only the node that writes it can mend that.
    source = causes[0].reason == Reason.AGENT_ERROR and kind_of(node).source(node)
    return nodes[source or node.name].routing_name


def writers_in(map: Map) -> list[str]:
    """The agent nodes to which work can be sent back."""
    agents = (each for each in map.routable_nodes if kind_of(each).worker == Worker.AGENT)
    return [each.name for each in agents if may_edit(each)]


def node_to_send_back_to(map: Map, *, has_a_conflict: bool) -> str | None:
    """The writer to which the map itself sends such work; or else its last."""
    writers, verdicts = writers_in(map), (CONFLICT, FAIL) if has_a_conflict else (FAIL,)
    targets = (node.edges.get(verdict) for verdict in verdicts for node in map.routable_nodes)
    return next((each for each in (*targets, *writers[::-1]) if each in writers), None)


def _reopen(
    tx: Transaction,
    caller: Caller,
    task: Task,
    how: str,
    now: datetime,
    node: str | None = None,
) -> Task:
    if not reopen_if_resumable(tx, task, how, caller.source, now, node):
        raise _already_complete(tx, task)
    return tasks.get(tx, task.id)


def _already_complete(tx: Transaction, task: Task) -> Problem:
    id = task.id
    if task.landed_commit and not task.reverted_at:
        return Problem("cannot_resume", f"task {id} has landed", _BEGIN_ANOTHER)
    stops = (each for each in maps.of(tx, task).routable_nodes if not is_preparation(each.kind))
    commands = [tx.location.command("resume", id, "--at", each.name) for each in stops]
    remedy = explain.offer_commands("to reopen it, name a node", commands[:12])
    return Problem("cannot_resume", f"task {id} is complete", remedy)
