"""Telling cheaply whether anything has changed. Each change but a pause of all appends an event."""

from os_sdlc.ledger.connection import Row, Transaction

# On PostgreSQL an event can be committed after one with a higher id, so the latest are counted too.
_MARK = """
    SELECT max(id), count(*), (SELECT count(*) FROM ledger_pause)
    FROM events WHERE id > (SELECT max(id) FROM events) - 200
"""


def mark(tx: Transaction) -> Row:
    """A value that differs once the ledger has changed."""
    return tuple(tx.rows(_MARK)[0])


def mark_of(tx: Transaction, implementation_id: int) -> int:
    """The same for one implementation."""
    query = "SELECT coalesce(max(id), 0) FROM events WHERE implementation_id = :id"
    return int(tx.rows(query, id=implementation_id)[0][0])
