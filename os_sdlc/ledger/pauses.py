"""What is paused: single tasks, or the whole ledger."""

from datetime import datetime

from os_sdlc.ledger.connection import Transaction


def ledger_is_paused(tx: Transaction) -> bool:
    return bool(tx.rows("SELECT id FROM ledger_pause"))


def pause_ledger(tx: Transaction, now: datetime) -> bool:
    """Return False, changing nothing, if it was paused."""
    insert = "INSERT INTO ledger_pause VALUES (1, :now) ON CONFLICT DO NOTHING"
    return tx.execute(insert, now=now) == 1


def unpause_ledger(tx: Transaction) -> bool:
    """Return False if it was not paused."""
    return tx.execute("DELETE FROM ledger_pause") == 1


def set_paused_at(tx: Transaction, task_id: int, moment: datetime | None) -> None:
    update = "UPDATE implementations SET paused_at = :moment WHERE id = :id"
    tx.execute(update, id=task_id, moment=moment)


def paused_by_name(tx: Transaction) -> list[int]:
    query = "SELECT id FROM implementations WHERE state = 'active' AND paused_at IS NOT NULL"
    return [row[0] for row in tx.rows(query)]
