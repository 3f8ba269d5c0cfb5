"""The `dependencies` table: which implementations come after which."""

from collections.abc import Iterable

from os_sdlc.ledger.connection import Transaction


def add(tx: Transaction, implementation_id: int, predecessor_ids: Iterable[int]) -> None:
    for predecessor_id in predecessor_ids:
        insert = "INSERT INTO dependencies VALUES (:id, :predecessor)"
        tx.execute(insert, id=implementation_id, predecessor=predecessor_id)


def predecessors_of(tx: Transaction, implementation_id: int) -> list[int]:
    query = "SELECT predecessor_id FROM dependencies WHERE implementation_id = :id"
    return sorted(id for (id,) in tx.rows(query, id=implementation_id))


def dependents_of(tx: Transaction, implementation_id: int) -> list[int]:
    query = "SELECT implementation_id FROM dependencies WHERE predecessor_id = :id"
    return sorted(id for (id,) in tx.rows(query, id=implementation_id))
