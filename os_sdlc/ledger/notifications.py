"""Notifications that wait for a process that can deliver them, and whether anyone wants them."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger.connection import Transaction


class Notification(NamedTuple):
    task_id: int
    event: str
    dispatch_id: int | None  # the one that needs a person
    detail: str | None
    created_at: datetime


_COLUMNS = "implementation_id, event, dispatch_id, detail, created_at"


def add(tx: Transaction, notification: Notification) -> None:
    values = ", ".join(f":{name}" for name in Notification._fields)
    tx.execute(
        f"INSERT INTO notifications ({_COLUMNS}) VALUES ({values})", **notification._asdict()
    )


def any_wait(tx: Transaction) -> bool:
    return bool(tx.rows("SELECT id FROM notifications LIMIT 1"))


def take_all(tx: Transaction) -> list[Notification]:
    """Oldest first. Of several callers at once, one gets each."""
    rows = tx.locked_rows(f"SELECT id, {_COLUMNS} FROM notifications ORDER BY id")
    tx.execute_for_each(
        "DELETE FROM notifications WHERE id = :id", [{"id": row[0]} for row in rows]
    )
    return [Notification._make(row[1:]) for row in rows]


def listener_seen_at(tx: Transaction) -> datetime | None:
    return next((row[0] for row in tx.rows("SELECT seen_at FROM listener WHERE id = 1")), None)


def note_listener(tx: Transaction, now: datetime) -> None:
    tx.execute(
        """
        INSERT INTO listener (id, seen_at) VALUES (1, :now)
        ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at
        """,
        now=now,
    )
