"""The order of landings: which tasks must land before another, and waiting for the turn."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from graphlib import TopologicalSorter
from typing import Protocol

from os_sdlc.errors import Problem
from os_sdlc.ledger import dependencies, families, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Task, TaskState
from os_sdlc.system.enclosing_gate import is_inside_a_gate
from os_sdlc.system.git import Git
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.recovery import PAUSE_SECONDS, Journal, Wait
from os_sdlc.worktrees.landing.results import Blocked

_DEADLOCK = "another landing is under way, and may need the slot of the gate around this"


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
            graph[each] = dependencies.predecessors_of(tx, each) + families.children_ids(tx, [each])
            unseen += graph[each]
    return [each for each in TopologicalSorter(graph).static_order() if each not in known]


def all_predecessors(tx: Transaction, task: Task) -> list[Task]:
    """It holds the work of those before them too. One that has landed took that work along."""
    found: dict[int, Task] = {}
    unseen = dependencies.predecessors_of(tx, task.id)
    while unseen:
        if (id := unseen.pop()) not in found:
            found[id] = tasks.get(tx, id)
            unseen += [] if found[id].landed_commit else dependencies.predecessors_of(tx, id)
    return [each for _, each in sorted(found.items()) if each.repository == task.repository]


def once_on_base(task: Task, predecessors: list[Task]) -> list[str]:
    if predecessors:  # then its start may be a merge that never was on the base
        return [
            each.landed_commit
            for each in predecessors
            if each.landed_commit and each.base == task.base
        ]
    return [task.start_commit] if task.start_commit and task.start_ref == task.base else []


def refuse_unlanded(predecessors: list[Task], task: Task, git: Git, location: Location) -> None:
    ids = [
        each.id
        for each in predecessors
        if not each.landed_commit
        and (each.active or not each.landed_at)
        and history.has_unlanded_work(git, each._replace(base=each.base or task.base))
    ]
    if ids:
        message = f"it comes after work that has not landed: task {', '.join(map(str, ids))}"
        for each in predecessors:
            if each.id in ids and each.state != TaskState.COMPLETE:
                status = location.command("implementation-status", each.id)
                raise Blocked(message, f"that must complete first; see what it needs: {status}")
        raise Blocked(message, f"land that first: {location.command('land', *ids)}")


class Waiter(Protocol):
    def queued(self, what_comes: str) -> AbstractContextManager[None]: ...
    def should_stop(self) -> bool: ...
    def say(self, news: str) -> None: ...


def wait_for_turn(waiter: Waiter, place: str, if_stopped: Exception) -> Wait:
    def wait(journal: Journal, take: Callable[[], bool]) -> None:
        waiter.say(f"waiting for its turn at {place}")
        with waiter.queued(f"its turn at {place}"):
            while not take():
                if waiter.should_stop():
                    raise if_stopped
                # We have the slot and want the turn; the holder has the turn and wants a slot.
                if journal.holder_needs_a_slot() and is_inside_a_gate():
                    raise Blocked(_DEADLOCK, "run os-sdlc outside a gate: its checks take slots")
                time.sleep(PAUSE_SECONDS)

    return wait


def wait_as_a_step(job: Waiter, place: str) -> Wait:
    """For a step that is no landing. If it is stopped meanwhile, it fails."""
    stopped = Problem("interrupted", "it was stopped while it waited", "run it again")
    return wait_for_turn(job, place, stopped)
