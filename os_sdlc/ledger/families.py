"""Parents and their children. A parent is older than its children, so it is locked first."""

from collections.abc import Iterable, Iterator

from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import MAX_ID, Transaction
from os_sdlc.model import Dispatch, Implementation
from os_sdlc.system.checkouts import is_within


def children_of(tx: Transaction, dispatch: Dispatch) -> list[Implementation]:
    """Those that the dispatch waits for, or did, unless a later one has taken them up."""
    condition = "parent_id = :parent AND parent_dispatch_id = :id"
    return sorted(
        implementations.where(tx, condition, parent=dispatch.implementation_id, id=dispatch.id)
    )


def earlier_children(tx: Transaction, dispatch: Dispatch) -> list[Implementation]:
    """Those of earlier visits to the dispatch's node."""
    condition = """
        parent_id = :parent AND parent_dispatch_id IN (
            SELECT id FROM dispatches WHERE implementation_id = :parent AND node = :node)
    """
    parent = dispatch.implementation_id
    return sorted(implementations.where(tx, condition, parent=parent, node=dispatch.node))


def children_ids(tx: Transaction, parent_ids: Iterable[int]) -> list[int]:
    listed = ", ".join(f"{min(id, MAX_ID):d}" for id in parent_ids)
    rows = (
        tx.rows(f"SELECT id FROM implementations WHERE parent_id IN ({listed})") if listed else []
    )
    return sorted(row[0] for row in rows)


def descendants(tx: Transaction, ids: Iterable[int]) -> list[int]:
    """Their children, and theirs, oldest first."""
    found = children_ids(tx, ids)
    return sorted({*found, *descendants(tx, found)}) if found else []


def ancestors(tx: Transaction, implementation: Implementation) -> Iterator[Implementation]:
    """Its parent first."""
    while implementation.parent_id:
        implementation = implementations.get(tx, implementation.parent_id)
        yield implementation


def family_of(tx: Transaction, implementation_id: int) -> set[int]:
    """The task that a person started, and all its descendants."""
    above = [each.id for each in ancestors(tx, implementations.get(tx, implementation_id))]
    top = above[-1] if above else implementation_id
    return {top, *descendants(tx, [top])}


def worktree_owner(tx: Transaction, implementation: Implementation) -> Implementation | None:
    """The task in whose worktree it works: itself, or the parent whose directory it shares."""
    if implementation.branch:
        return implementation
    above = ancestors(tx, implementation)
    owner = next((each for each in above if each.branch), None)
    is_inside = owner and owner.worktree and is_within(implementation.directory, owner.worktree)
    return owner if is_inside else None


def as_placed(tx: Transaction, task: Implementation) -> Implementation:
    """The task as its steps see it: with the branch, base and worktree that it works in.

    Only their owner may land or release those, so they are not in a sharing child's own row.
    """
    owner = worktree_owner(tx, task) or task
    return task._replace(branch=owner.branch, base=owner.base, worktree=owner.worktree)


def base_owner(tx: Transaction, implementation: Implementation) -> Implementation | None:
    """The ancestor whose branch is this child's base."""
    base = implementation.base
    return next((e for e in ancestors(tx, implementation) if base and e.branch == base), None)


def parents(tx: Transaction) -> dict[int, int]:
    """The parent of each active child."""
    query = "SELECT id, parent_id FROM implementations WHERE state = 'active' AND parent_id > 0"
    return {row[0]: row[1] for row in tx.rows(query)}


def adopt(tx: Transaction, child_id: int, dispatch: Dispatch) -> None:
    update = "UPDATE implementations SET parent_dispatch_id = :dispatch WHERE id = :id"
    tx.execute(update, id=child_id, dispatch=dispatch.id)


def ready_to_join(tx: Transaction, dispatch_id: int | None = None) -> list[tuple[int, int]]:
    """The dispatches, each with its implementation, none of whose children can move.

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


def was_resumed_at(tx: Transaction, dispatch: Dispatch, preparation: str) -> bool:
    """Whether `resume`, and not an edge, brought the task to this dispatch.

    `preparation` names the node, if there is one, that `resume` may pass through first.
    """
    query = """
        SELECT kind, to_node FROM events WHERE implementation_id = :id AND (
            kind = 'resumed' OR (kind = 'routed' AND from_node <> :preparation))
        ORDER BY id DESC LIMIT 1
    """
    latest = tx.rows(query, id=dispatch.implementation_id, preparation=preparation)
    return [tuple(row) for row in latest] == [("resumed", dispatch.node)]
