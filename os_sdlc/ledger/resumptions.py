"""What `resume` changes in a locked implementation."""

from os_sdlc.ledger import maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Map


def refreeze(tx: Transaction, id: int, map: Map) -> None:
    update = "UPDATE implementations SET map_name = :name, map_digest = :digest WHERE id = :id"
    tx.execute(update, id=id, name=map.name, digest=maps.freeze(tx, map))


def reopen_if_unlanded(tx: Transaction, id: int) -> bool:
    """Make it active, with no visits counted. Return False, changing nothing, if it has landed."""
    update = """
        UPDATE implementations
        SET state = 'active', finished_at = NULL, landed_at = NULL, visit_counts = '{}'
        WHERE id = :id AND landed_commit IS NULL
    """
    return tx.execute(update, id=id) == 1


def unfinished_predecessors(tx: Transaction, id: int) -> list[int]:
    query = """
        SELECT id FROM dependencies JOIN implementations ON id = predecessor_id
        WHERE implementation_id = :id AND state <> 'complete' ORDER BY id
    """
    return [predecessor for (predecessor,) in tx.rows(query, id=id)]
