"""The `implementations` table.

Whoever changes an implementation or its dispatches locks its row first, and several in id order.
"""

import json
from collections.abc import Sequence
from datetime import datetime

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import MAX_ID, Row, Transaction
from os_sdlc.model import Implementation, ImplementationState, Place
from os_sdlc.system.checkouts import is_within

if TYPE_CHECKING:
    from os_sdlc.model.starting import NewTask

_SELECT = f"SELECT {', '.join(Implementation._fields)}, ledger_owner FROM implementations"
_COUNTS = Implementation._fields.index("visit_counts")


def _read(tx: Transaction, rows: list[Row]) -> list[Implementation]:
    found = []
    for *fields, then in rows:
        fields[_COUNTS] = json.loads(fields[_COUNTS])
        implementation, now = Implementation._make(fields), tx.location.owner
        moved = then and now and then != now
        found.append(_moved(implementation, then, str(now)) if moved else implementation)
    return found


def _moved(implementation: Implementation, then: str, now: str) -> Implementation:
    """A ledger acts on the repository that it is in, also once that was moved or copied."""

    def today(path: str) -> str:
        return now + path[len(then) :] if is_within(path, then) else path

    repository, worktree = implementation.repository, implementation.worktree
    return implementation._replace(
        directory=today(implementation.directory),
        repository=repository and today(repository),
        worktree=worktree and today(worktree),
        checkout=implementation.checkout and today(implementation.checkout),
    )


def add(
    tx: Transaction, tasks: "Sequence[NewTask]", digest: str, key_scope: str, now: datetime
) -> None:
    """Store tasks that have the same map, with ids from `reserve_ids`."""
    tx.execute_for_each(
        """
        INSERT INTO implementations (id, state, map_name, map_digest, node, visit, visit_counts,
            directory, branch, repository, worktree, checkout, ledger_owner, machine, created_at,
            key, key_scope, priority, base, start_ref, start_commit, parent_id, parent_dispatch_id,
            task)
        VALUES (:id, 'active', :name, :digest, :node, 0, '{}',
            :directory, :branch, :repository, :worktree, :checkout, :owner, :machine, :now,
            :key, :key_scope, :priority, :base, :start_ref, :start_commit, :parent, :dispatch,
            :text)
        """,
        [
            {
                "id": each.id,
                "key": each.key,
                "priority": each.priority,
                "base": each.base,
                "start_ref": each.start_ref,
                "start_commit": each.start_commit,
                "parent": each.parent_id,
                "dispatch": each.parent_dispatch_id,
                "text": each.text,
                **each.place._asdict(),
            }
            for each in tasks
        ],
        name=tasks[0].map.name,
        node=tasks[0].map.start,
        digest=digest,
        key_scope=key_scope,
        owner=tx.location.owner,
        machine=tx.location.machine,
        now=now,
    )


def reserve_ids(tx: Transaction, count: int) -> Sequence[int]:
    """Ids, in order, that only the caller can give to implementations."""
    return tx.reserve_ids("implementations", count)


def find(tx: Transaction, id: int, *, lock: bool = False) -> Implementation | None:
    query = tx.locked_rows if lock else tx.rows
    return next(iter(_read(tx, query(f"{_SELECT} WHERE id = :id", id=min(id, MAX_ID)))), None)


def get(tx: Transaction, id: int, *, lock: bool = False) -> Implementation:
    if found := find(tx, id, lock=lock):
        return found
    message = f"there is no implementation {id} in the ledger {tx.location}"
    remedy = f"see the ids: {tx.location.command('status', '--all')}"
    raise Problem("unknown_implementation", message, remedy)


def where(tx: Transaction, condition: str, **parameters: object) -> list[Implementation]:
    return _read(tx, tx.rows(f"{_SELECT} WHERE {condition}", **parameters))


def with_ids(tx: Transaction, ids: Sequence[int]) -> list[Implementation]:
    listed = ", ".join(f"{id:d}" for id in ids)
    return sorted(where(tx, f"id IN ({listed})")) if ids else []


def active(tx: Transaction) -> list[Implementation]:
    return _read(tx, tx.rows(f"{_SELECT} WHERE state = 'active' ORDER BY id"))


def active_here(tx: Transaction) -> list[Implementation]:
    return list(filter(tx.location.is_home_of, active(tx)))


def priorities(tx: Transaction) -> dict[int, int]:
    """The priority of each active implementation."""
    query = "SELECT id, priority FROM implementations WHERE state = 'active'"
    return {row[0]: row[1] for row in tx.rows(query)}


def finished(tx: Transaction, limit: int | None, *, children: bool = True) -> list[Implementation]:
    """The finished implementations, the latest first."""
    query = f"""
        {_SELECT} WHERE finished_at IS NOT NULL {"" if children else "AND parent_id IS NULL"}
        ORDER BY finished_at DESC, id DESC LIMIT :n
    """
    return _read(tx, tx.rows(query, n=limit or MAX_ID))


def save_if_active(tx: Transaction, implementation: Implementation) -> None:
    """Store where a locked implementation now stands."""
    tx.execute(
        """
        UPDATE implementations SET node = :node, visit = :visit, visit_counts = :counts
        WHERE id = :id AND state = 'active'
        """,
        id=implementation.id,
        node=implementation.node,
        visit=implementation.visit,
        counts=json.dumps(implementation.visit_counts),
    )


def finish_if_active(tx: Transaction, id: int, state: ImplementationState, now: datetime) -> bool:
    """Finish an implementation. Return False, changing nothing, unless it is active."""
    changed = tx.execute(
        """
        UPDATE implementations SET state = :state, finished_at = :now, paused_at = NULL
        WHERE id = :id AND state = 'active'
        """,
        id=id,
        state=state,
        now=now,
    )
    return changed == 1


def reopen_unless_complete(tx: Transaction, id: int) -> bool:
    """Make it active, with no visits counted. Return False, changing nothing, if it is complete."""
    changed = tx.execute(
        """
        UPDATE implementations SET state = 'active', finished_at = NULL, visit_counts = '{}'
        WHERE id = :id AND state <> 'complete'
        """,
        id=id,
    )
    return changed == 1


def relocate(tx: Transaction, id: int, place: Place) -> None:
    """Move the work to a place on this machine."""
    tx.execute(
        """
        UPDATE implementations
        SET directory = :directory, branch = :branch, repository = :repository,
            worktree = :worktree, checkout = :checkout, ledger_owner = :owner, machine = :machine
        WHERE id = :id
        """,
        id=id,
        owner=tx.location.owner,
        machine=tx.location.machine,
        **place._asdict(),
    )


def set_start_commit(tx: Transaction, id: int, commit: str | None) -> None:
    update = "UPDATE implementations SET start_commit = :commit WHERE id = :id"
    tx.execute(update, id=id, commit=commit)


def set_base(tx: Transaction, id: int, base: str) -> None:
    tx.execute("UPDATE implementations SET base = :base WHERE id = :id", id=id, base=base)


def land_if_unlanded(tx: Transaction, id: int, commit: str | None, now: datetime) -> bool:
    """`commit` is None if it changed nothing. Return False, changing nothing, if it had landed."""
    update = """
        UPDATE implementations SET landed_commit = :commit, landed_at = :now
        WHERE id = :id AND landed_commit IS NULL
    """
    return tx.execute(update, id=id, commit=commit, now=now) == 1
