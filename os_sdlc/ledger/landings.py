"""What landing and `prune` ask of the ledger."""

import os
from datetime import datetime

from os_sdlc.ledger import concerns, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Task


def waiting_here(tx: Transaction) -> list[Task]:
    """This machine's complete tasks that have a branch of their own, and have not landed."""
    query = """
        SELECT id FROM implementations
        WHERE state = 'complete' AND landed_at IS NULL AND branch IS NOT NULL AND machine = :machine
        ORDER BY id
    """
    return [tasks.get(tx, id) for (id,) in tx.rows(query, machine=tx.location.machine)]


def set_landed(
    tx: Transaction, id: int, commit: str | None, tip: str | None, now: datetime
) -> None:
    """`commit` is None if it changed nothing."""
    update = """
        UPDATE implementations
        SET landed_commit = :commit, landed_tip = :tip, landed_at = :now, reverted_at = NULL
        WHERE id = :id
    """
    tx.execute(update, id=id, commit=commit, tip=tip, now=now)


def set_reverted_at(tx: Transaction, id: int, moment: datetime | None) -> None:
    update = "UPDATE implementations SET reverted_at = :moment WHERE id = :id"
    tx.execute(update, id=id, moment=moment)


def forget_if_reverted(tx: Transaction, id: int, start_commit: str | None) -> None:
    """It is taken up again, as work that has yet to land."""
    update = """
        UPDATE implementations
        SET landed_commit = NULL, landed_tip = NULL, landed_at = NULL, reverted_at = NULL,
            start_commit = :start
        WHERE id = :id AND reverted_at IS NOT NULL
    """
    if tx.execute(update, id=id, start=start_commit):
        concerns.replace(tx, id, [])  # and with them their approvals


def prunable_logs(tx: Transaction) -> set[tuple[int, str, str | None]]:
    """Each log: its task, its path, and the lock that its writer holds."""
    of_dispatches = """
        SELECT implementation_id, log_path, lock_path FROM dispatches WHERE log_path IS NOT NULL
    """
    of_gates = """
        SELECT coalesce(
                (SELECT implementation_id FROM dispatches WHERE id = dispatch_id),
                (SELECT max(id) FROM implementations WHERE worktree = gates.checkout), 0),
            id, log_folder, lock_path
        FROM gates WHERE machine = :machine
    """
    rows = [tuple(row) for row in tx.rows(of_dispatches)]
    for owner, id, folder, lock in tx.rows(of_gates, machine=tx.location.machine):
        rows.append((owner, os.path.join(folder, f"gate-{id}.log"), lock))
    current = tx.location.current_path
    return {(owner, current(log), lock and current(lock)) for owner, log, lock in rows}


def needing_branch_of(tx: Transaction, task: Task) -> list[int]:
    """The unlanded tasks that start from the branch, land on it, or have since taken its name."""
    query = """
        SELECT id FROM implementations
        WHERE landed_at IS NULL AND :branch IN (base, start_ref, branch)
          AND machine = :machine
          AND repository = (SELECT repository FROM implementations WHERE id = :id)
        ORDER BY id
    """
    found = tx.rows(query, branch=task.branch, id=task.id, machine=task.machine)
    return [id for (id,) in found]
