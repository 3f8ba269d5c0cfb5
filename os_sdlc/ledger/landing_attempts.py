"""What the events say of a person's attempts to land a task."""

from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Implementation


def last_refusal(tx: Transaction, task: Implementation) -> str | None:
    """The result and the reason of the last `land` that did not land it, since it finished."""
    query = """
        SELECT detail FROM events
        WHERE implementation_id = :id AND kind = 'not_landed' AND time >= :finished
        ORDER BY id DESC LIMIT 1
    """
    return next((row[0] for row in tx.rows(query, id=task.id, finished=task.finished_at)), None)
