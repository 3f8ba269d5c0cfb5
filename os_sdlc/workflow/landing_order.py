"""The order of landings: which tasks must land before another."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from os_sdlc.ledger import dependencies, families, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Implementation, ImplementationState
from os_sdlc.system.git import Git
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import Blocked


def in_order(tx: Transaction, tasks: Sequence[Implementation]) -> list[Implementation]:
    """Predecessors and children first, and otherwise as they are given."""
    given = {task.id: task for task in tasks}
    ordered: dict[int, None] = {}
    for task in tasks:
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


def all_predecessors(tx: Transaction, task: Implementation) -> list[Implementation]:
    """It holds the work of those before them too. One that has landed took that work along."""
    found: dict[int, Implementation] = {}
    unseen = dependencies.predecessors_of(tx, task.id)
    while unseen:
        if (id := unseen.pop()) not in found:
            found[id] = implementations.get(tx, id)
            unseen += [] if found[id].landed_commit else dependencies.predecessors_of(tx, id)
    return [each for _, each in sorted(found.items()) if each.repository == task.repository]


def once_on_base(task: Implementation, predecessors: list[Implementation]) -> list[str]:
    if predecessors:  # then its start may be a merge that never was on the base
        return [
            each.landed_commit
            for each in predecessors
            if each.landed_commit and each.base == task.base
        ]
    return [task.start_commit] if task.start_commit and task.start_ref == task.base else []


def refuse_unlanded(
    predecessors: list[Implementation], task: Implementation, git: Git, location: Location
) -> None:
    ids = [
        each.id
        for each in predecessors
        if not each.landed_commit
        and (each.active or not each.landed_at)
        and history.has_unlanded_work(git, each._replace(base=each.base or task.base))
    ]
    if ids:
        message = (
            f"it comes after work that has not landed: implementation {', '.join(map(str, ids))}"
        )
        for each in predecessors:
            if each.id in ids and each.state != ImplementationState.COMPLETE:
                status = location.command("implementation-status", each.id)
                raise Blocked(message, f"that must complete first; see what it needs: {status}")
        raise Blocked(message, f"land that first: {location.command('land', *ids)}")
