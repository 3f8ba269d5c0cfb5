"""The order of landings: who must go first, who goes together, and who waits."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from graphlib import TopologicalSorter

from os_sdlc.ledger import dependencies, dispatches, events, families, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.queue import Entry
from os_sdlc.model import Task, Worker
from os_sdlc.workflow.kinds import holds_no_job, is_a_question
from os_sdlc.workflow.scheduling.scheduler import is_paused

_BETWEEN_STEPS = timedelta(seconds=5)  # for so long, a task that is moving may have no worker


def in_order(tx: Transaction, to_land: Sequence[Task]) -> list[Task]:
    """Predecessors and children first, and otherwise as they are given."""
    given = {task.id: task for task in to_land}
    ordered: dict[int, None] = {}
    for task in to_land:
        ordered |= dict.fromkeys(_with_predecessors(tx, task.id, known=ordered))
    return [given[id] for id in ordered if id in given]


def _with_predecessors(tx: Transaction, id: int, known: dict[int, None]) -> list[int]:
    """The task after all that it comes after, however far back, but for those that are `known`."""
    graph: dict[int, list[int]] = {}
    unseen = [id]
    while unseen:
        if (each := unseen.pop()) not in graph and each not in known:
            graph[each] = dependencies.predecessor_ids(tx, each) + families.children_ids(tx, [each])
            unseen += graph[each]
    return [each for each in TopologicalSorter(graph).static_order() if each not in known]


def all_predecessors(tx: Transaction, task: Task) -> list[Task]:
    """Those whose work it holds, the earliest first. One that has landed took its own along."""
    found: dict[int, Task] = {}
    graph = {task.id: dependencies.predecessor_ids(tx, task.id)}
    unseen = list(graph[task.id])
    while unseen:
        if (id := unseen.pop()) not in found:
            found[id] = tasks.get(tx, id)
            graph[id] = [] if found[id].landed_commit else dependencies.predecessor_ids(tx, id)
            unseen += graph[id]
    ordered = (found[id] for id in TopologicalSorter(graph).static_order() if id in found)
    return [each for each in ordered if each.repository == task.repository]


def next_batch(
    free: Sequence[Entry], queued: Collection[int], gate_id: int, size: int
) -> list[Entry]:
    """What the gate is to land, if it has the turn: all that can share a check with its own.

    `free` are the open entries that no conflict holds back, and `queued` the tasks of all that
    are open.
    """
    may_begin = (each for each in free if not any(id in queued for id in each.request.after))
    if not (own := next((each for each in may_begin if each.gate_id == gate_id), None)):
        return []
    if own.goes_alone:
        return [own]
    batch: dict[int, Entry] = {}
    for each in free:
        is_alike = each.request.terms == own.request.terms and each.base_branch == own.base_branch
        fits = is_alike and not each.goes_alone
        is_due = all(id in batch or id not in queued for id in each.request.after)
        if fits and is_due and len(batch) < size:
            batch.setdefault(each.task_id, each)
    return list(batch.values())


def held_back(entries: Sequence[Entry], moving: Collection[int]) -> dict[int, int]:
    """For each open entry that must wait for a conflict to be resolved, the task that does that.

    Otherwise it would resolve the same path, against a base that is about to change there.
    """
    resolving = [each for each in entries if each.task_id in moving and conflicts_of(each)]
    waits = {}
    for entry in (each for each in entries if each.is_open):
        for other in resolving:
            if other.task_id == entry.task_id:
                break  # those that follow wait for this one
            if not set(conflicts_of(other)).isdisjoint(entry.request.paths):
                waits[entry.id] = other.task_id
    return waits


def conflicts_of(entry: Entry) -> list[str]:
    """The paths that an agent is to resolve."""
    if not (entry.result and entry.request.dispatch_id):
        return []
    return [path for path, _ in entry.result["conflicts"]]


def moving_among(tx: Transaction, entries: Sequence[Entry], now: datetime) -> set[int]:
    """The tasks that are resolving a conflict, and will come back without a person."""
    if not (ids := {each.task_id for each in entries if conflicts_of(each)}):
        return set()
    workers = (Worker.AGENT, Worker.COMMAND)
    at_work = [
        each
        for each in dispatches.pending(tx)
        if each.worker in workers and each.taken(now) and not each.resumes_at
    ]
    # While a runner's jobs are all busy, the task has no worker, and will get the next.
    jobs_are_busy = any(each.is_supervised and not holds_no_job(each) for each in at_work)

    def is_moving(task: Task) -> bool:
        if not task.active or is_paused(tx, task) or is_a_question(maps.of(tx, task), task.node):
            return False
        has_a_worker = any(each.task_id == task.id for each in at_work)
        return has_a_worker or jobs_are_busy or now - events.last_at(tx, task.id) < _BETWEEN_STEPS

    return {task.id for task in tasks.with_ids(tx, sorted(ids)) if is_moving(task)}
