"""The `unheeded` table: the finished tasks that a person has yet to resume or land.

The board keeps them at any age.
"""

from os_sdlc.ledger.connection import Transaction


def add(tx: Transaction, id: int) -> None:
    tx.execute("INSERT INTO unheeded VALUES (:id) ON CONFLICT DO NOTHING", id=id)


def drop(tx: Transaction, id: int) -> bool:
    return tx.execute("DELETE FROM unheeded WHERE implementation_id = :id", id=id) == 1


def ids(tx: Transaction) -> set[int]:
    return {id for (id,) in tx.rows("SELECT implementation_id FROM unheeded")}
