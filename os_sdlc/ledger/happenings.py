"""What `logs` asks: what has happened to a task since it last looked, and which gates ran."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import gates
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.model import Dispatch


class Event(NamedTuple):
    """An event without its content, which can be megabytes."""

    id: int
    time: datetime
    kind: str
    dispatch_id: int | None
    detail: str


def since(tx: Transaction, implementation_id: int, event_id: int) -> list[Event]:
    query = f"""
        SELECT {", ".join(Event._fields)} FROM events
        WHERE implementation_id = :id AND id > :event ORDER BY id
    """
    return list(map(Event._make, tx.rows(query, id=implementation_id, event=event_id)))


def content_of(tx: Transaction, event: Event) -> str:
    return tx.rows("SELECT content FROM events WHERE id = :id", id=event.id)[0][0] or ""


def command_of(tx: Transaction, dispatch: Dispatch) -> str | None:
    """As it was run: `resume` can give the task another map."""
    query = "SELECT command FROM gates WHERE dispatch_id = :id ORDER BY id DESC LIMIT 1"
    return next((row[0] for row in tx.rows(query, id=dispatch.id)), None)


def gates_beside(tx: Transaction, dispatch: Dispatch, checkout: str) -> list[GateRecord]:
    """The gates of no node that anyone began in the checkout while the dispatch ran."""
    query = """
        SELECT gates.id FROM gates JOIN dispatches ON dispatches.id = :id
        WHERE gates.dispatch_id IS NULL AND checkout = :checkout AND machine = :machine
          AND gates.created_at >= dispatches.created_at
          AND (settled_at IS NULL OR gates.created_at <= settled_at)
        ORDER BY gates.id
    """
    rows = tx.rows(query, id=dispatch.id, checkout=checkout, machine=tx.location.machine)
    return [gates.get(tx, id) for (id,) in rows]


def next_in_transcript(tx: Transaction, dispatch: Dispatch, transcript: str) -> datetime | None:
    """When the same agent or session was first given other work."""
    query = """
        SELECT created_at FROM bindings JOIN dispatches ON dispatches.id = dispatch_id
        WHERE dispatch_id > :id AND transcript = :transcript AND created_at >= :settled
        ORDER BY dispatch_id LIMIT 1
    """
    rows = tx.rows(query, id=dispatch.id, transcript=transcript, settled=dispatch.settled_at)
    return next((row[0] for row in rows), None)
