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
from os_sdlc.workflow.alerts import alert
from os_sdlc.workflow.transition import end_if_pending


def route_on(
    tx: Transaction,
    implementation: Implementation,
    settled: Dispatch,
    source: Source,
    now: datetime,
) -> None:
    """Take the edge that a settled dispatch chose. A branch waits for the others."""
    map = maps.of(tx, implementation)
    node, verdict = map.nodes[settled.node], settled.verdict or ERROR
    if node.parent:
        node = map.nodes[node.parent]
        visit = dispatches.of_visit(tx, implementation.id, settled.visit)
        names = [branch.name for branch in map.work_at(node.name)]
        verdicts = [visit[name].verdict if name in visit else None for name in names]
        if None in verdicts and settled.visit == implementation.visit:
            return
        verdict = routing.join(verdicts)
    target = node.target(verdict)
    events.append_route(tx, implementation.id, Route(node.name, verdict, target), source, now)
    enter(tx, implementation, target, source, now, after_error=verdict == ERROR)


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
        events.append_route(tx, implementation.id, Route(name, ERROR, following), source, now)
    if target in (COMPLETE, FAILED):
        implementations.save(tx, implementation)
        finish(tx, implementation, ImplementationState(target), source, now)
        # An agent that merely fell silent must never read as "done" on someone's phone.
        if not (target == COMPLETE and after_error and source == Source.RECONCILER):
            alert(tx, implementation.id, target)
        return
    implementation = implementation._replace(
        node=target,
        visit=implementation.visit + 1,
        visit_counts={**counts, target: counts.get(target, 0) + 1},
    )
    implementations.save(tx, implementation)
    if (node := map.nodes[target]).worker == Worker.PERSON:
        question = open_dispatch(tx, implementation, node, source, now)
        alert(tx, implementation.id, "needs_response", question, node.text)


def open_dispatch(
    tx: Transaction, implementation: Implementation, node: Node, source: Source, now: datetime
) -> Dispatch:
    minutes = node.deadline_minutes
    dispatch = dispatches.add(tx, implementation.id, implementation.visit, node, minutes, now)
    events.append(tx, dispatch, "dispatched", source, now, node.name)
    return dispatch


def finish(
    tx: Transaction,
    implementation: Implementation,
    state: ImplementationState,
    source: Source,
    now: datetime,
) -> None:
    implementations.set_state(tx, implementation.id, state, now)
    events.append(tx, implementation, "finished", source, now, state)


def _refuse_visit(
    tx: Transaction, implementation: Implementation, node: Node, source: Source, now: datetime
) -> None:
    dispatch = dispatches.add(tx, implementation.id, implementation.visit, node, None, now)
    detail = f"{node.name} has used up its visits (max_visits: {node.max_visits})"
    end_if_pending(tx, dispatch, failure(Reason.MAX_VISITS_EXCEEDED, detail), source, now)
