"""What landing asks of the ledger."""

from datetime import datetime

from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Implementation, Source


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


def was_sent_by_a_person(tx: Transaction, task: Implementation) -> bool:
    """Whether it came straight to its node from a person's `resume` or answer."""
    moves = """
        SELECT kind, source, from_node FROM events
        WHERE implementation_id = :id AND kind IN ('routed', 'resumed') ORDER BY id DESC LIMIT 1
    """
    # A person also causes a route by accepting an agent's late handoff, which approves nothing.
    asked = """
        SELECT id FROM dispatches
        WHERE implementation_id = :id AND node = :node AND worker = 'person' LIMIT 1
    """
    return any(
        source == Source.PERSON and (event == "resumed" or tx.rows(asked, id=task.id, node=node))
        for event, source, node in tx.rows(moves, id=task.id)
    )
