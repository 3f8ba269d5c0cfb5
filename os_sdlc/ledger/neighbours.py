"""What the views say of the implementations just before and after one."""

from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.implementations import where
from os_sdlc.model import Implementation


def predecessors(tx: Transaction, implementation_id: int) -> list[Implementation]:
    condition = "id IN (SELECT predecessor_id FROM dependencies WHERE implementation_id = :id)"
    return sorted(where(tx, condition, id=implementation_id))


def active_dependents(tx: Transaction, implementation_id: int) -> list[int]:
    query = """
        SELECT id FROM dependencies JOIN implementations ON id = implementation_id
        WHERE predecessor_id = :id AND state = 'active'
    """
    return sorted(id for (id,) in tx.rows(query, id=implementation_id))
