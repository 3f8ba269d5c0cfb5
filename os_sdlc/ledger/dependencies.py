"""The `dependencies` table: which tasks come after which."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Task


class Predecessor(NamedTuple):
    id: int
    state: str


def add(tx: Transaction, links: Iterable[tuple[int, int]]) -> None:
    """Each link is a task's id, and its predecessor's."""
    in_order = sorted(links, key=lambda link: link[1])  # a foreign key locks the row that it names
    rows = [{"id": id, "predecessor": predecessor} for id, predecessor in in_order]
    tx.execute_for_each("INSERT INTO dependencies VALUES (:id, :predecessor)", rows)


def predecessor_ids(tx: Transaction, task_id: int) -> list[int]:
    query = "SELECT predecessor_id FROM dependencies WHERE implementation_id = :id"
    return sorted(id for (id,) in tx.rows(query, id=task_id))


def awaited(tx: Transaction, task_id: int | None = None) -> dict[int, list[Predecessor]]:
    """What each waiting task, or only this one, waits for. Once begun, none waits."""
    only_one = "" if task_id is None else "AND waiting.id = :id"
    query = f"""
        SELECT waiting.id, earlier.id, earlier.state FROM implementations AS waiting
        JOIN dependencies ON implementation_id = waiting.id
        JOIN implementations AS earlier ON earlier.id = predecessor_id
        WHERE waiting.state = 'active' AND waiting.visit = 0 AND earlier.state <> 'complete'
        {only_one} ORDER BY waiting.id, earlier.id
    """
    found: dict[int, list[Predecessor]] = {}
    for id, predecessor_id, state in tx.rows(query, id=task_id):
        found.setdefault(id, []).append(Predecessor(predecessor_id, state))
    return found


def waiting(tx: Transaction, found: Sequence[Task]) -> dict[int, list[Predecessor]]:
    """For each of these that waits: what it waits for, with their states. One query at most."""
    ids = [each.id for each in found if each.active and not each.begun]
    all_awaited = awaited(tx, ids[0] if len(ids) == 1 else None) if ids else {}
    return {id: all_awaited[id] for id in ids if id in all_awaited}


def drop(tx: Transaction, task_id: int, dropped: Iterable[int]) -> None:
    for predecessor_id in dropped:
        tx.execute(
            "DELETE FROM dependencies WHERE implementation_id = :id AND predecessor_id = :other",
            id=task_id,
            other=predecessor_id,
        )


def predecessors(tx: Transaction, task_id: int) -> list[Task]:
    condition = "id IN (SELECT predecessor_id FROM dependencies WHERE implementation_id = :id)"
    return sorted(tasks.where(tx, condition, id=task_id))


def active_dependents(tx: Transaction, task_id: int) -> list[int]:
    query = """
        SELECT id FROM dependencies JOIN implementations ON id = implementation_id
        WHERE predecessor_id = :id AND state = 'active'
    """
    return sorted(id for (id,) in tx.rows(query, id=task_id))


def _all_dependents(tx: Transaction, task_id: int) -> list[int]:
    """Those that come after it, however far behind."""
    query = """
        WITH RECURSIVE behind (id) AS (
            SELECT implementation_id FROM dependencies WHERE predecessor_id = :id
            UNION
            SELECT implementation_id FROM dependencies JOIN behind ON predecessor_id = behind.id)
        SELECT id FROM behind
    """
    return [id for (id,) in tx.rows(query, id=task_id)]


def landed_after(tx: Transaction, task: Task) -> list[int]:
    """Its dependents whose work is on the same base as its own."""
    later = tasks.with_ids(tx, _all_dependents(tx, task.id))
    line = task.repository, task.base
    landed = (each for each in later if each.landed_commit and not each.reverted_at)
    return [each.id for each in landed if (each.repository, each.base) == line]
