"""Moving a locked implementation through its map."""

from datetime import datetime

from os_sdlc.ledger import dispatches, events, implementations, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.events import Route
from os_sdlc.model import (
    COMPLETE,
    ERROR,
    FAILED,
    Dispatch,
    Implementation,
    ImplementationState,
    Node,
    Reason,
    Source,
    Worker,
    failure,
)
from os_sdlc.workflow import routing
from os_sdlc.workflow.kinds import is_a_question, kind_of
from os_sdlc.workflow.transition import end_if_pending, finish_if_active


def begin(
    tx: Transaction, implementation: Implementation, source: Source, now: datetime
) -> Implementation:
    """Enter the first node of one that was only stored."""
    enter(tx, implementation, implementation.node, source, now)
    return implementations.get(tx, implementation.id)


def route_on(
    tx: Transaction,
    implementation: Implementation,
    settled: Dispatch,
    source: Source,
    now: datetime,
) -> None:
    """Take the edge that a settled dispatch chose. A branch waits for the others."""
    map = maps.of(tx, implementation)
    node = map.nodes[map.nodes[settled.node].stop]
    kind, verdicts = kind_of(node), [settled.verdict]
    if others := [each.name for each in kind.work(map, node) if each.name != settled.node]:
        visit = dispatches.of_visit(tx, implementation.id, settled.visit)
        verdicts += [visit[name].verdict if name in visit else None for name in others]
        if None in verdicts and settled.visit == implementation.visit:
            return
    verdict = kind.join(verdicts)
    target = node.target(verdict)
    _log_route(tx, implementation, Route(node.name, verdict, target), source, now)
    enter(tx, implementation, target, source, now, after_error=verdict == ERROR)
    if map.submaps:
        from os_sdlc.workflow.preparing_again import prepare_after_children

        prepare_after_children(tx, implementation.id)


def enter(
    tx: Transaction,
    implementation: Implementation,
    target: str,
    source: Source,
    now: datetime,
    *,
    after_error: bool = False,
) -> None:
    """Go to a node or an end. No clock starts here, but a question is put at once."""
    map = maps.of(tx, implementation)
    counts = implementation.visit_counts
    used_up, target = routing.travel(map, target, counts)
    for name, following in zip(used_up, [*used_up[1:], target], strict=False):
        implementation = implementation._replace(node=name, visit=implementation.visit + 1)
        _refuse_visit(tx, implementation, map.nodes[name], source, now)
        _log_route(tx, implementation, Route(name, ERROR, following), source, now)
    if target in (COMPLETE, FAILED):
        implementations.save_if_active(tx, implementation)
        finished = finish_if_active(tx, implementation, ImplementationState(target), source, now)
        if finished and target == COMPLETE and map.submaps:  # some may wait for one that failed
            from os_sdlc.workflow.cancelling import cancel_descendants

            cancel_descendants(tx, implementation.id, "its parent is complete", source, now)
        # An error edge can lead to `complete`. If the agent only fell silent, don't announce that.
        fell_silent = target == COMPLETE and after_error and source == Source.RECONCILER
        if finished and not fell_silent:
            from os_sdlc.workflow.alerts import alert

            alert(tx, implementation.id, target)
        return
    implementation = implementation._replace(
        node=target,
        visit=implementation.visit + 1,
        visit_counts={**counts, target: counts.get(target, 0) + 1},
    )
    implementations.save_if_active(tx, implementation)
    if is_a_question(map, target):
        node = map.nodes[target]
        question = open_dispatch(tx, implementation, node, source, now)
        from os_sdlc.workflow.alerts import alert

        alert(tx, implementation.id, "needs_response", question, node.text)


def open_dispatch(
    tx: Transaction, implementation: Implementation, node: Node, source: Source, now: datetime
) -> Dispatch:
    worker, minutes = kind_of(node).worker, node.deadline_minutes
    dispatch = dispatches.add(
        tx, implementation.id, implementation.visit, node, worker, minutes, now
    )
    events.append(tx, dispatch, "dispatched", source, now, node.name)
    if implementation.worktree and worker in (Worker.AGENT, Worker.CHILDREN):
        from os_sdlc.worktrees import reopening

        reopening.note(implementation.worktree)
    return dispatch


def _log_route(
    tx: Transaction, implementation: Implementation, route: Route, source: Source, now: datetime
) -> None:
    detail = f"{route.from_node} -> {route.to_node}"
    events.append(tx, implementation, "routed", source, now, detail, **route._asdict())


def _refuse_visit(
    tx: Transaction, implementation: Implementation, node: Node, source: Source, now: datetime
) -> None:
    worker = kind_of(node).worker
    dispatch = dispatches.add(tx, implementation.id, implementation.visit, node, worker, None, now)
    detail = f"{node.name} has used up its visits (max_visits: {node.max_visits})"
    end_if_pending(tx, dispatch, failure(Reason.MAX_VISITS_EXCEEDED, detail), source, now)
