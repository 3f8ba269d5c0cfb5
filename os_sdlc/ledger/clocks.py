"""The `clocks` table: how each of this machine's clocks stood when it last jumped."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger.connection import Transaction
from os_sdlc.system.clock import Reading


class Clock(NamedTuple):
    boot: str
    lead_seconds: float
    read_at: datetime
    woke_at: datetime | None = None  # when it was last found to have slept
    slept_seconds: float = 0  # and for how long

    @property
    def reading(self) -> Reading:
        return Reading(self.boot, self.lead_seconds)


_COLUMNS = ", ".join(Clock._fields)


def here(tx: Transaction) -> dict[str, Clock]:
    """By boot. A container may have one of its own."""
    query = f"SELECT {_COLUMNS} FROM clocks WHERE machine = :machine"
    return {row[0]: Clock._make(row) for row in tx.rows(query, machine=tx.location.machine)}


def save(tx: Transaction, clock: Clock) -> None:
    changes = ", ".join(f"{name} = excluded.{name}" for name in Clock._fields[1:])
    tx.execute(
        f"""
        INSERT INTO clocks (machine, {_COLUMNS}) VALUES (:machine, :{", :".join(Clock._fields)})
        ON CONFLICT (machine, boot) DO UPDATE SET {changes}
        """,
        machine=tx.location.machine,
        **clock._asdict(),
    )


def forget(tx: Transaction, clock: Clock) -> None:
    delete = "DELETE FROM clocks WHERE machine = :machine AND boot = :boot"
    tx.execute(delete, machine=tx.location.machine, boot=clock.boot)
