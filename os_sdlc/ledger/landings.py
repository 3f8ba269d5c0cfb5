"""What landing asks of the ledger."""

from datetime import datetime

from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Implementation


def waiting_here(tx: Transaction) -> list[Implementation]:
    """This machine's complete tasks that have a branch of their own, and have not landed."""
    query = """
        SELECT id FROM implementations
        WHERE state = 'complete' AND landed_at IS NULL AND branch IS NOT NULL AND machine = :machine
        ORDER BY id
    """
    return [implementations.get(tx, id) for (id,) in tx.rows(query, machine=tx.location.machine)]


def land_again(tx: Transaction, id: int, commit: str, now: datetime) -> None:
    """A map may go on after its landing, and land more."""
    update = "UPDATE implementations SET landed_commit = :commit, landed_at = :now WHERE id = :id"
    tx.execute(update, id=id, commit=commit, now=now)


def last_mover(tx: Transaction, implementation_id: int) -> str | None:
    """The source of the event that sent the implementation to where it is."""
    query = """
        SELECT source FROM events
        WHERE implementation_id = :id AND kind IN ('routed', 'resumed') ORDER BY id DESC LIMIT 1
    """
    return next((source for (source,) in tx.rows(query, id=implementation_id)), None)
