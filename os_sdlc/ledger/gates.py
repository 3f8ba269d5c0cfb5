"""The `gates` table: each long check, who started it and how it ended."""

import os
from datetime import datetime
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import MAX_ID, Transaction
from os_sdlc.model import Dispatch


class GateRecord(NamedTuple):
    id: int
    dispatch_id: int | None
    machine: str
    checkout: str
    lock_path: str
    log_folder: str
    thread_id: str | None  # the agent that started it, if its shell names one
    shell_task_id: str | None  # the host's shell task that it runs in
    created_at: datetime
    command: str
    started_at: datetime | None = None
    ended_at: datetime | None = None
    exit_status: int | None = None  # none if it was stopped, or died
    refusals: int = 0
    agent_dispatch_id: int | None = None  # of the agent that started it, if that is known

    @property
    def log_path(self) -> str:
        return os.path.join(self.log_folder, f"gate-{self.id}.log")

    @property
    def state(self) -> str:
        if self.ended_at is None:
            return "running" if self.started_at else "queued"
        return {0: "passed", None: "stopped"}.get(self.exit_status, "failed")


_COLUMNS = ["task_id" if name == "shell_task_id" else name for name in GateRecord._fields]


def _where(tx: Transaction, condition: str, **parameters: object) -> list[GateRecord]:
    query = f"SELECT {', '.join(_COLUMNS)} FROM gates WHERE {condition}"
    current = tx.location.current_path
    return sorted(
        gate._replace(lock_path=current(gate.lock_path), log_folder=current(gate.log_folder))
        for gate in map(GateRecord._make, tx.rows(query, **parameters))
    )


def add(tx: Transaction, gate: GateRecord) -> GateRecord:
    """Store a gate, and return it with its id."""
    names = GateRecord._fields[1:]
    insert = f"INSERT INTO gates ({', '.join(_COLUMNS[1:])}) VALUES (:{', :'.join(names)})"
    return gate._replace(id=tx.insert(insert, **gate._asdict()))


def get(tx: Transaction, id: int) -> GateRecord:
    if found := _where(tx, "id = :id", id=min(id, MAX_ID)):
        return found[0]
    message = f"there is no gate {id} in the ledger {tx.location}"
    raise Problem("unknown_gate", message, f"see the gates: {tx.location.command('status')}")


def unended(tx: Transaction) -> list[GateRecord]:
    return _where(tx, "ended_at IS NULL")


def unended_here(tx: Transaction) -> list[GateRecord]:
    return [gate for gate in unended(tx) if gate.machine == tx.location.machine]


def open_here_since(tx: Transaction, since: datetime) -> list[GateRecord]:
    ended = _where(tx, "ended_at > :since", since=since)
    return [gate for gate in (*unended(tx), *ended) if gate.machine == tx.location.machine]


def of_shell_task(tx: Transaction, id: str) -> list[GateRecord]:
    return _where(tx, "task_id = :task", task=id)


def latest_in(tx: Transaction, checkout: str) -> list[GateRecord]:
    condition = "checkout = :checkout AND machine = :machine ORDER BY id DESC LIMIT 1"
    return _where(tx, condition, checkout=checkout, machine=tx.location.machine)


def mark_started(tx: Transaction, id: int, now: datetime) -> None:
    tx.execute("UPDATE gates SET started_at = :now WHERE id = :id", id=id, now=now)


def end_if_open(tx: Transaction, id: int, exit_status: int | None, now: datetime) -> None:
    tx.execute(
        """
        UPDATE gates SET ended_at = :now, exit_status = :status
        WHERE id = :id AND ended_at IS NULL
        """,
        id=id,
        status=exit_status,
        now=now,
    )


def count_refusal(tx: Transaction, id: int) -> None:
    tx.execute("UPDATE gates SET refusals = refusals + 1 WHERE id = :id", id=id)


def command_of(tx: Transaction, dispatch: Dispatch) -> str | None:
    """As it was run: `resume` can give the task another map."""
    query = "SELECT command FROM gates WHERE dispatch_id = :id ORDER BY id DESC LIMIT 1"
    return next((row[0] for row in tx.rows(query, id=dispatch.id)), None)


def beside(tx: Transaction, dispatch: Dispatch, checkout: str) -> list[GateRecord]:
    """The gates of no node that anyone began in the checkout while the dispatch ran."""
    query = """
        SELECT gates.id FROM gates JOIN dispatches ON dispatches.id = :id
        WHERE gates.dispatch_id IS NULL AND checkout = :checkout AND machine = :machine
          AND gates.created_at >= dispatches.created_at
          AND (settled_at IS NULL OR gates.created_at <= settled_at)
        ORDER BY gates.id
    """
    rows = tx.rows(query, id=dispatch.id, checkout=checkout, machine=tx.location.machine)
    return [get(tx, id) for (id,) in rows]
