"""The `implementations` table.

Whoever changes an implementation or its dispatches locks its row first, and several in id order.
"""

import json
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import MAX_ID, Row, Transaction
from os_sdlc.model import Implementation, ImplementationState, Map

_SELECT = f"SELECT {', '.join(Implementation._fields)} FROM implementations"
_COUNTS = Implementation._fields.index("visit_counts")


def _read(rows: list[Row]) -> list[Implementation]:
    return [
        Implementation._make((*row[:_COUNTS], json.loads(row[_COUNTS]), *row[_COUNTS + 1 :]))
        for row in rows
    ]


def add(tx: Transaction, task: str, map: Map, digest: str, directory: str, now: datetime) -> int:
    return tx.insert(
        """
        INSERT INTO implementations (state, map_name, map_digest, node, visit, visit_counts,
                                     directory, machine, created_at, task)
        VALUES ('active', :name, :digest, :node, 0, '{}', :directory, :machine, :now, :task)
        """,
        name=map.name,
        digest=digest,
        node=map.start,
        directory=directory,
        machine=tx.location.machine,
        now=now,
        task=task,
    )


def get(tx: Transaction, id: int, *, lock: bool = False) -> Implementation:
    query = tx.locked_rows if lock else tx.rows
    if found := _read(query(f"{_SELECT} WHERE id = :id", id=min(id, MAX_ID))):
        return found[0]
    message = f"there is no implementation {id} in the ledger {tx.location}"
    remedy = f"see the ids: {tx.location.command('status', '--all')}"
    raise Problem("unknown_implementation", message, remedy)


def active(tx: Transaction) -> list[Implementation]:
    return _read(tx.rows(f"{_SELECT} WHERE state = 'active' ORDER BY id"))


def active_here(tx: Transaction) -> list[Implementation]:
    return list(filter(tx.location.is_home_of, active(tx)))


def finished(tx: Transaction, limit: int | None) -> list[Implementation]:
    """The finished implementations, the latest first."""
    query = f"{_SELECT} WHERE finished_at IS NOT NULL ORDER BY finished_at DESC, id DESC LIMIT :n"
    return _read(tx.rows(query, n=limit or MAX_ID))


def save(tx: Transaction, implementation: Implementation) -> None:
    """Store where a locked implementation now stands."""
    tx.execute(
        """
        UPDATE implementations SET node = :node, visit = :visit, visit_counts = :counts
        WHERE id = :id
        """,
        id=implementation.id,
        node=implementation.node,
        visit=implementation.visit,
        counts=json.dumps(implementation.visit_counts),
    )


def set_state(tx: Transaction, id: int, state: ImplementationState, now: datetime) -> None:
    tx.execute(
        "UPDATE implementations SET state = :state, finished_at = :finished WHERE id = :id",
        id=id,
        state=state,
        finished=None if state == ImplementationState.ACTIVE else now,
    )


def relocate(tx: Transaction, id: int, directory: str, branch: str | None) -> None:
    """Move the work to a directory of this machine."""
    tx.execute(
        """
        UPDATE implementations SET directory = :directory, branch = :branch, machine = :machine
        WHERE id = :id
        """,
        id=id,
        directory=directory,
        branch=branch,
        machine=tx.location.machine,
    )
