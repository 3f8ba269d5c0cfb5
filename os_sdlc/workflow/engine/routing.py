"""Where a verdict leads, and moving a locked task there."""

from collections.abc import Mapping
from datetime import datetime

from os_sdlc.ledger import dispatches, events, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.events import Route
from os_sdlc.model import (
    COMPLETE,
    ERROR,
    FAILED,
    Dispatch,
    EventKind,
    Map,
    Node,
    Reason,
    Source,
    Task,
    TaskState,
    Worker,
    failure,
)
from os_sdlc.workflow.engine.notifications import alert
from os_sdlc.workflow.engine.transitions import end_if_pending, finish_if_active
from os_sdlc.workflow.kinds import allowed_verdicts, is_a_question, kind_of, target_of
from os_sdlc.workflow.steering.control import cancel_descendants
from os_sdlc.workflow.steps.explain import open_questions, question_in_words
from os_sdlc.workflow.workspace.preparation import prepare_after_children


def travel(map: Map, target: str, visit_counts: Mapping[str, int]) -> tuple[list[str], str]:
    """Head for `target`, past nodes whose visits are used up. Return those, and where it ends."""
    used_up: list[str] = []
    while target in map.nodes and visit_counts.get(target, 0) >= map.nodes[target].max_visits:
        if target in used_up:
            return used_up, FAILED
        used_up.append(target)
        target = map.nodes[target].target(ERROR)
    return used_up, target


def declared(node: Node, given: str | None) -> str | None:
    """The node's verdict that `given` names. None stands for the only one, if there is only one."""
    verdict = (given or "").strip().lower()
    if not verdict:
        return node.verdicts[0] if len(node.verdicts) == 1 else None
    return verdict if verdict in allowed_verdicts(node) else None


def begin(tx: Transaction, task: Task, source: Source, now: datetime) -> Task:
    """Enter the first node of one that was only stored."""
    enter(tx, task, task.node, source, now)
    return tasks.get(tx, task.id)


def route_on(
    tx: Transaction,
    task: Task,
    settled: Dispatch,
    source: Source,
    now: datetime,
) -> None:
    """Take the edge that a settled dispatch chose. A branch waits for the others."""
    map = maps.of(tx, task)
    node = map.nodes[map.nodes[settled.node].routing_name]
    kind, verdicts = kind_of(node), [settled.verdict]
    if others := [each.name for each in kind.work(map, node) if each.name != settled.node]:
        visit = dispatches.of_visit(tx, task.id, settled.visit)
        verdicts += [visit[name].verdict if name in visit else None for name in others]
        if None in verdicts and settled.visit == task.visit:
            return
    verdict = kind.join(verdicts)
    if not (target := target_of(map, node, verdict)):
        asking = open_questions(tx, task)
        alert(tx, task.id, "needs_response", asking[0], question_in_words(tx, asking))
        return
    if kind.begins_afresh(verdict):
        task = task._replace(visit_counts={})
    _log_route(tx, task, Route(node.name, verdict, target), source, now)
    enter(tx, task, target, source, now, after_error=verdict == ERROR)
    if map.submaps:
        prepare_after_children(tx, task.id)


def enter(
    tx: Transaction,
    task: Task,
    target: str,
    source: Source,
    now: datetime,
    *,
    after_error: bool = False,
) -> None:
    """Go to a node or an end. No clock starts here, but a question is put at once."""
    map = maps.of(tx, task)
    counts = task.visit_counts
    used_up, target = travel(map, target, counts)
    for name, following in zip(used_up, [*used_up[1:], target], strict=False):
        task = task._replace(node=name, visit=task.visit + 1)
        _refuse_visit(tx, task, map.nodes[name], source, now)
        _log_route(tx, task, Route(name, ERROR, following), source, now)
    if target in (COMPLETE, FAILED):
        tasks.save_if_active(tx, task)
        finished = finish_if_active(tx, task, TaskState(target), source, now)
        if finished and target == COMPLETE and map.submaps:  # some may wait for one that failed
            cancel_descendants(tx, task.id, "its parent is complete", source, now)
        # An error edge can lead to `complete`. If the agent only fell silent, don't announce that.
        fell_silent = target == COMPLETE and after_error and source == Source.RECONCILER
        if finished and not fell_silent:
            alert(tx, task.id, target)
        return
    task = task._replace(
        node=target,
        visit=task.visit + 1,
        visit_counts={**counts, target: counts.get(target, 0) + 1},
    )
    tasks.save_if_active(tx, task)
    if is_a_question(map, target):
        node = map.nodes[target]
        question = open_dispatch(tx, task, node, source, now)
        words = question_in_words(tx, open_questions(tx, task)) or node.text
        alert(tx, task.id, "needs_response", question, words)


def open_dispatch(
    tx: Transaction, task: Task, node: Node, source: Source, now: datetime
) -> Dispatch:
    worker, minutes = kind_of(node).worker, node.deadline_minutes
    dispatch = dispatches.add(tx, task.id, task.visit, node, worker, minutes, now)
    events.append(tx, dispatch, EventKind.DISPATCHED, source, now, node.name)
    if task.worktree and worker in (Worker.AGENT, Worker.CHILDREN):
        from os_sdlc.worktrees import registry

        registry.note_reopening(task.worktree)
    if worker == Worker.AGENT and (task.worktree or task.parent_id):
        from os_sdlc.workflow.engine import read_only

        read_only.watch(tx, task, node, dispatch)
    return dispatch


def _log_route(tx: Transaction, task: Task, route: Route, source: Source, now: datetime) -> None:
    detail = f"{route.from_node} -> {route.to_node}"
    events.append(tx, task, EventKind.ROUTED, source, now, detail, **route._asdict())


def _refuse_visit(tx: Transaction, task: Task, node: Node, source: Source, now: datetime) -> None:
    worker = kind_of(node).worker
    dispatch = dispatches.add(tx, task.id, task.visit, node, worker, None, now)
    detail = f"{node.name} has used up its visits (max_visits: {node.max_visits})"
    end_if_pending(tx, dispatch, failure(Reason.MAX_VISITS_EXCEEDED, detail), source, now)
