"""Parents and their children. A parent is older than its children, so it is locked first."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from os_sdlc.ledger import dispatches, tasks
from os_sdlc.ledger.connection import Transaction, id_list
from os_sdlc.model import Dispatch, Task
from os_sdlc.system.checkouts import is_within


def children_of(tx: Transaction, dispatch: Dispatch) -> list[Task]:
    """Those that the dispatch waits for, or did, unless a later one has taken them up."""
    condition = "parent_id = :parent AND parent_dispatch_id = :id"
    return sorted(tasks.where(tx, condition, parent=dispatch.task_id, id=dispatch.id))


def earlier_children(tx: Transaction, dispatch: Dispatch) -> list[Task]:
    """Those of earlier visits to the dispatch's node."""
    condition = """
        parent_id = :parent AND parent_dispatch_id IN (
            SELECT id FROM dispatches WHERE implementation_id = :parent AND node = :node)
    """
    parent = dispatch.task_id
    return sorted(tasks.where(tx, condition, parent=parent, node=dispatch.node))


def children_ids(tx: Transaction, parent_ids: Iterable[int]) -> list[int]:
    listed = id_list(parent_ids)
    query = f"SELECT id FROM implementations WHERE parent_id IN ({listed})"
    return sorted(id for (id,) in tx.rows(query)) if listed else []


def descendants(tx: Transaction, ids: Iterable[int]) -> list[int]:
    """Their children, and theirs, oldest first."""
    found = children_ids(tx, ids)
    return sorted({*found, *descendants(tx, found)}) if found else []


def below(tx: Transaction, task: Task) -> list[Task]:
    """Its descendants, oldest first."""
    return tasks.with_ids(tx, descendants(tx, [task.id]))


def doing_all_of(tx: Transaction, task: Task) -> list[Task]:
    """The task, and the descendants that were given its whole text and not a part."""
    return [task, *(each for each in below(tx, task) if each.text == task.text)]


def ancestors(tx: Transaction, task: Task) -> Iterator[Task]:
    """Its parent first."""
    while task.parent_id:
        task = tasks.get(tx, task.parent_id)
        yield task


def family_of(tx: Transaction, task_id: int) -> set[int]:
    """The task that a person started, and all its descendants."""
    above = [each.id for each in ancestors(tx, tasks.get(tx, task_id))]
    top = above[-1] if above else task_id
    return {top, *descendants(tx, [top])}


def worktree_owner(tx: Transaction, task: Task) -> Task | None:
    """The task in whose worktree it works: itself, or the parent whose directory it shares."""
    if task.branch:
        return task
    above = ancestors(tx, task)
    owner = next((each for each in above if each.branch), None)
    is_inside = owner and owner.worktree and is_within(task.directory, owner.worktree)
    return owner if is_inside else None


def as_placed(tx: Transaction, task: Task) -> Task:
    """The task as its steps see it: with the branch, base and worktree that it works in.

    Only their owner may land or release those, so they are not in a sharing child's own row.
    """
    owner = worktree_owner(tx, task) or task
    return task._replace(branch=owner.branch, base=owner.base, worktree=owner.worktree)


def base_owner(tx: Transaction, task: Task) -> Task | None:
    """The ancestor whose branch is this child's base."""
    base = task.base
    return next((e for e in ancestors(tx, task) if base and e.branch == base), None)


def parents(tx: Transaction) -> dict[int, int]:
    """The parent of each active child."""
    query = "SELECT id, parent_id FROM implementations WHERE state = 'active' AND parent_id > 0"
    return {row[0]: row[1] for row in tx.rows(query)}


def adopt(tx: Transaction, child_id: int, dispatch: Dispatch) -> None:
    update = "UPDATE implementations SET parent_dispatch_id = :dispatch WHERE id = :id"
    tx.execute(update, id=child_id, dispatch=dispatch.id)


def ready_to_join(tx: Transaction, dispatch_id: int | None = None) -> list[tuple[int, int]]:
    """The dispatches, each with its task, none of whose children can move.

    Children wait only for each other. So if all that are active wait, a sibling that failed or was
    cancelled holds them up.
    """
    query = f"""
        SELECT id, implementation_id FROM dispatches
        WHERE state = 'pending' AND worker = 'children' {"AND id = :id" if dispatch_id else ""}
        AND NOT EXISTS (
            SELECT 1 FROM implementations AS child
            WHERE child.parent_id = dispatches.implementation_id
              AND child.parent_dispatch_id = dispatches.id AND child.state = 'active'
              AND (child.visit > 0 OR NOT EXISTS (
                SELECT 1 FROM dependencies
                JOIN implementations AS earlier ON earlier.id = predecessor_id
                WHERE dependencies.implementation_id = child.id AND earlier.state <> 'complete')))
    """
    return [(row[0], row[1]) for row in tx.rows(query, id=dispatch_id)]


class Child(NamedTuple):
    id: int
    state: str


def latest_children(tx: Transaction, parent_ids: Iterable[int]) -> dict[int, list[Child]]:
    """For each that is a parent, the children that it waits for or last did. One query at most."""
    if not (listed := id_list(parent_ids)):
        return {}
    query = f"""
        SELECT id, state, parent_id, parent_dispatch_id FROM implementations
        WHERE parent_id IN ({listed})
    """
    rows = sorted(map(tuple, tx.rows(query)))
    latest = dict(sorted((parent, dispatch) for *_, parent, dispatch in rows))
    found: dict[int, list[Child]] = {parent: [] for parent in latest}
    for id, state, parent, dispatch in rows:
        if dispatch == latest[parent]:
            found[parent].append(Child(id, state))
    return found


def cost_of(tx: Transaction, ids: Iterable[int]) -> float | None:
    """The sum of what hosts have reported for these tasks."""
    listed = id_list(ids)
    query = f"SELECT sum(cost_usd) FROM dispatches WHERE implementation_id IN ({listed})"
    total = tx.rows(query)[0][0] if listed else None
    return None if total is None else round(total, 6)


def cost_of_each(tx: Transaction, ids: Iterable[int]) -> dict[int, float]:
    """Only those for which a host has reported any."""
    listed = id_list(ids)
    query = f"""
        SELECT implementation_id, sum(cost_usd) FROM dispatches
        WHERE implementation_id IN ({listed}) AND cost_usd IS NOT NULL GROUP BY implementation_id
    """
    return {row[0]: row[1] for row in tx.rows(query)} if listed else {}


def cost_with_descendants(tx: Transaction, ids: Iterable[int]) -> dict[int, float]:
    """The same, with what each one's descendants have cost."""
    costs = cost_of_each(tx, ids := list(ids))
    for id in latest_children(tx, ids):
        if (theirs := cost_of(tx, descendants(tx, [id]))) is not None:
            costs[id] = costs.get(id, 0) + theirs
    return {id: round(cost, 6) for id, cost in costs.items()}


def is_awaited(tx: Transaction, child: Task) -> bool:
    """Whether its parent waits for it, and will still do so after the next sweep."""
    waiting = dispatches.get(tx, child.parent_dispatch_id or 0)
    return waiting.pending and not ready_to_join(tx, waiting.id)
