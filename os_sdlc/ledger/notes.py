"""The notes from `tell`: events of the kind `told`, and the last that each agent was given."""

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch


class Note(NamedTuple):
    id: int  # its event's
    source: str
    text: str


def of_task(tx: Transaction, implementation_id: int, after: int = 0) -> list[Note]:
    """A note to a parent is for its descendants too, even those that start later."""
    query = """
        WITH RECURSIVE line (id, parent_id) AS (
            SELECT id, parent_id FROM implementations WHERE id = :id
            UNION ALL
            SELECT above.id, above.parent_id
            FROM implementations AS above JOIN line ON above.id = line.parent_id)
        SELECT id, source, content FROM events
        WHERE implementation_id IN (SELECT id FROM line) AND kind = 'told' AND id > :after
        ORDER BY id
    """
    return list(map(Note._make, tx.rows(query, id=implementation_id, after=after)))


def not_given(tx: Transaction, dispatch: Dispatch) -> list[Note]:
    [(last,)] = tx.rows("SELECT last_note_id FROM dispatches WHERE id = :id", id=dispatch.id)
    return of_task(tx, dispatch.implementation_id, after=last or 0)


def set_last_given(tx: Transaction, dispatch: Dispatch, note: Note) -> None:
    update = "UPDATE dispatches SET last_note_id = :note WHERE id = :id"
    tx.execute(update, id=dispatch.id, note=note.id)
