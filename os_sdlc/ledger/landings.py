"""How tasks' work reaches its base, by a landing or a pull request, and what `prune` asks."""

import json
import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import concerns, tasks
from os_sdlc.ledger.connection import Transaction, id_list
from os_sdlc.model import FEEDBACK, Cause, Json, Task


def waiting_here(tx: Transaction) -> list[Task]:
    """This machine's complete tasks that have a branch of their own, and have not landed."""
    query = """
        SELECT id FROM implementations
        WHERE state = 'complete' AND landed_at IS NULL AND branch IS NOT NULL AND machine = :machine
          AND pull_request IS NULL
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
            start_commit = :start, pull_request = NULL
        WHERE id = :id AND reverted_at IS NOT NULL
    """
    if tx.execute(update, id=id, start=start_commit):
        concerns.replace(tx, id, [])  # and with them their approvals
        tx.execute("DELETE FROM pull_requests WHERE implementation_id = :id", id=id)


class Attempt(NamedTuple):
    """A task's latest `land` or `revert`, unless that went well. A node has its dispatch."""

    visit: int  # the task's. Once it has been resumed, this is about earlier work
    gate_id: int | None
    is_revert: bool = False
    is_mendable: bool = False  # whether it is work for an agent
    cause: str | None = None  # a `Cause`
    obstacle: Json | None = None  # as in `Landing`
    remedy: str | None = None
    detail: str | None = None  # its result and the reason; None while it is under way
    content: str | None = None  # the files in conflict, or what the check or a hook printed


def save_attempt(tx: Transaction, id: int, it: Attempt) -> None:
    """For a locked task."""
    forget_attempt(tx, id)
    names = Attempt._fields
    insert = f"INSERT INTO landing_attempts (implementation_id, {', '.join(names)})"
    fields = {**it._asdict(), "obstacle": it.obstacle and json.dumps(it.obstacle)}
    tx.execute(f"{insert} VALUES (:id, :{', :'.join(names)})", id=id, **fields)


def forget_attempt(tx: Transaction, id: int) -> None:
    tx.execute("DELETE FROM landing_attempts WHERE implementation_id = :id", id=id)


def attempt_of(tx: Transaction, id: int) -> Attempt | None:
    query = f"""
        SELECT gates.ended_at, {", ".join(Attempt._fields)}
        FROM landing_attempts LEFT JOIN gates ON gates.id = gate_id WHERE implementation_id = :id
    """
    for ended_at, *fields in tx.rows(query, id=id):
        it = Attempt._make(fields)
        if ended_at and not it.detail:  # its process died
            again = tx.location.command("revert" if it.is_revert else "land", id)
            detail = "blocked: it was interrupted"
            return it._replace(cause=Cause.INTERRUPTED, detail=detail, remedy=again)
        return it._replace(obstacle=it.obstacle and json.loads(str(it.obstacle)))
    return None


class Published(NamedTuple):
    """What we have done about a task's pull request."""

    branch: str  # its name on the remote
    number: int | None = None  # once it is open
    state: str | None = None  # as we last saw it
    pushed: str | None = None  # the commit that both the remote and the task's branch last had
    pushed_by: int = 0  # the dispatch that last pushed
    answered: int = 0  # the last dispatch whose feedback has had our comment


def published(tx: Transaction, task_ids: Sequence[int]) -> dict[int, Published]:
    query = f"""
        SELECT implementation_id, {", ".join(Published._fields)} FROM pull_requests
        WHERE implementation_id IN ({id_list(task_ids)})
    """
    return {id: Published(*fields) for id, *fields in tx.rows(query)} if task_ids else {}


def save_published(tx: Transaction, id: int, it: Published, url: str | None = None) -> None:
    tx.execute("DELETE FROM pull_requests WHERE implementation_id = :id", id=id)
    names = Published._fields
    insert = f"INSERT INTO pull_requests (implementation_id, {', '.join(names)})"
    tx.execute(f"{insert} VALUES (:id, :{', :'.join(names)})", id=id, **it._asdict())
    if url:
        tx.execute("UPDATE implementations SET pull_request = :url WHERE id = :id", id=id, url=url)


def feedback_given(tx: Transaction, id: int) -> dict[str, int]:
    """Each remark's dispatch. One counts only if that ended with it, so a kill loses none."""
    query = """
        SELECT remark_id, dispatch_id FROM feedback JOIN dispatches ON dispatches.id = dispatch_id
        WHERE feedback.implementation_id = :id AND verdict = :verdict
    """
    return {row[0]: row[1] for row in tx.rows(query, id=id, verdict=FEEDBACK)}


def offer_feedback(tx: Transaction, id: int, dispatch_id: int, remarks: Iterable[str]) -> None:
    tx.execute("DELETE FROM feedback WHERE dispatch_id = :dispatch", dispatch=dispatch_id)
    insert = """
        INSERT INTO feedback (implementation_id, remark_id, dispatch_id)
        VALUES (:id, :remark, :dispatch)
        ON CONFLICT (implementation_id, remark_id) DO UPDATE SET dispatch_id = :dispatch
    """
    tx.execute_for_each(insert, [{"remark": each} for each in remarks], id=id, dispatch=dispatch_id)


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
