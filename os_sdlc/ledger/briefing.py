"""What a brief holds besides its own task's handoffs."""

from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.notes import Note
from os_sdlc.model import Dispatch

_EARLIER_AGENTS_WORK = """
    SELECT id FROM dispatches
    WHERE implementation_id = :implementation AND visit < :visit
      AND worker = 'agent' AND state = 'complete'
"""


def follows_an_agent(tx: Transaction, dispatch: Dispatch) -> bool:
    """Whether an agent completed an earlier step of this dispatch's task."""
    query, implementation = f"{_EARLIER_AGENTS_WORK} LIMIT 1", dispatch.implementation_id
    return bool(tx.rows(query, implementation=implementation, visit=dispatch.visit))


def notes_not_acted_on(tx: Transaction, dispatch: Dispatch) -> list[Note]:
    """The notes from before this dispatch that no agent has since completed a step with."""
    query = f"""
        WITH own AS (
            SELECT id, kind, dispatch_id FROM events WHERE implementation_id = :implementation)
        SELECT id, source, content FROM events
        WHERE implementation_id = :implementation AND kind = 'noted' AND NOT EXISTS (
            SELECT 1 FROM own WHERE own.kind = 'dispatched' AND (
                (own.id < events.id AND own.dispatch_id = :id)
                OR (own.id > events.id AND own.dispatch_id IN ({_EARLIER_AGENTS_WORK}))))
        ORDER BY id
    """
    rows = tx.rows(
        query, implementation=dispatch.implementation_id, visit=dispatch.visit, id=dispatch.id
    )
    return [Note(id, source, text) for id, source, text in rows if text]


def last_handoff(tx: Transaction, implementation_id: int) -> int | None:
    """The dispatch of the last agent that completed with a handoff."""
    query = """
        SELECT max(id) FROM dispatches
        WHERE implementation_id = :id AND worker = 'agent' AND state = 'complete' AND content <> ''
    """
    id: int | None = tx.rows(query, id=implementation_id)[0][0]
    return id
