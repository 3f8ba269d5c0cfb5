"""The `dispatches` table: a dispatch's life. What was handed in is read through `handoffs`.

Queries on a partial index are sorted here: an ORDER BY id can make SQLite ignore that index.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import MAX_ID, Transaction, id_list
from os_sdlc.model import Activity, Dispatch, Node, Outcome, Source, Task, Worker

COLUMNS = ", ".join(
    f"dispatches.{'implementation_id' if name == 'task_id' else name}" for name in Dispatch._fields
)
_IDS_IN_A_STATEMENT = 500
IS_HERE = "(SELECT machine FROM implementations WHERE id = implementation_id) = :machine"


def _where(tx: Transaction, condition: str, **parameters: object) -> list[Dispatch]:
    rows = tx.rows(f"SELECT {COLUMNS} FROM dispatches WHERE {condition}", **parameters)
    return sorted(_with_current_paths(tx, Dispatch._make(row)) for row in rows)


def _with_current_paths(tx: Transaction, dispatch: Dispatch) -> Dispatch:
    stored = dispatch.lock_path, dispatch.log_path
    lock, log = (path and tx.location.current_path(path) for path in stored)
    return dispatch if (lock, log) == stored else dispatch._replace(lock_path=lock, log_path=log)


def add(
    tx: Transaction,
    task_id: int,
    visit: int,
    node: Node,
    worker: Worker | None,
    minutes: float | None,
    now: datetime,
    *,
    accepted_late: bool = False,
) -> Dispatch:
    id = tx.insert(
        """
        INSERT INTO dispatches (implementation_id, visit, node, accepted_late, kind, worker,
                                state, activity, allowed_seconds, idle_seconds, created_at,
                                deadline_at, model)
        VALUES (:task, :visit, :node, :accepted_late, :kind, :worker,
                'pending', :activity, :seconds, :idle_seconds, :now, :deadline, :model)
        """,
        task=task_id,
        visit=visit,
        node=node.name,
        accepted_late=accepted_late,
        kind=node.kind,
        worker=worker,
        activity=Activity.NEEDS_RESPONSE if worker == Worker.PERSON else Activity.NOT_STARTED,
        seconds=minutes and minutes * 60,
        idle_seconds=node.idle_minutes and node.idle_minutes * 60,
        now=now,
        deadline=minutes and now + timedelta(minutes=minutes),
        model=node.model if minutes else None,  # with no time allowed, no agent will run
    )
    return get(tx, id)


def settle_if_pending(
    tx: Transaction, id: int, outcome: Outcome, source: Source, now: datetime
) -> bool:
    """Settle a dispatch. Return False, changing nothing, unless it is pending."""
    changed = tx.execute(
        """
        UPDATE dispatches
        SET state = :state, activity = NULL, verdict = :verdict, reason = :reason,
            cause = :cause, detail = :detail, content = :content, gist = :gist,
            resumes_at = NULL, settled_at = :now, settled_by = :source
        WHERE id = :id AND state = 'pending'
        """,
        id=id,
        state=outcome.state,
        source=source,
        now=now,
        **outcome._asdict(),
    )
    return changed == 1


def save_if_pending(tx: Transaction, dispatch: Dispatch) -> None:
    """Store what can change about a locked dispatch while it runs."""
    tx.execute(
        """
        UPDATE dispatches
        SET activity = :activity, allowed_seconds = :allowed_seconds, deadline_at = :deadline_at,
            reserved_until = :reserved_until, started_at = :started_at, claimed_by = :claimed_by,
            lock_path = :lock_path, log_path = :log_path, resumes_at = :resumes_at,
            active_at = :active_at
        WHERE id = :id AND state = 'pending'
        """,
        **dispatch._asdict(),
    )


def set_session(tx: Transaction, id: int, host: str, session_id: str | None) -> None:
    """Record where its agent runs, or ran."""
    update = "UPDATE dispatches SET host = :host, session_id = :session_id WHERE id = :id"
    tx.execute(update, id=id, host=host, session_id=session_id)


def set_model(tx: Transaction, id: int, model: str | None) -> None:
    tx.execute("UPDATE dispatches SET model = :model WHERE id = :id", id=id, model=model)


def set_fallback(tx: Transaction, id: int, held_host: str) -> None:
    """Record that it runs in that host's place, and so not on its node's model."""
    update = "UPDATE dispatches SET fallback_for = :held, model = NULL WHERE id = :id"
    tx.execute(update, id=id, held=held_host)


def find(tx: Transaction, id: int) -> Dispatch | None:
    return next(iter(_where(tx, "id = :id", id=min(id, MAX_ID))), None)


def get(tx: Transaction, id: int) -> Dispatch:
    if dispatch := find(tx, id):
        return dispatch
    message = f"there is no dispatch {id} in the ledger {tx.location}"
    raise Problem("unknown_dispatch", message, f"see the ids: {tx.location.command('status')}")


def lock(tx: Transaction, id: int) -> Dispatch:
    """Lock the dispatch's task, and read the dispatch as it is then."""
    tasks.get(tx, get(tx, id).task_id, lock=True)
    return get(tx, id)


def pending(tx: Transaction) -> list[Dispatch]:
    return _where(tx, "state = 'pending'")


def with_ids(tx: Transaction, ids: Sequence[int]) -> list[Dispatch]:
    return _where(tx, f"id IN ({id_list(ids)})") if ids else []


def past_deadline(tx: Transaction, now: datetime) -> list[Dispatch]:
    return _where(tx, "state = 'pending' AND deadline_at < :now", now=now)


def supervised_here(tx: Transaction) -> list[Dispatch]:
    """The pending dispatches that a gate or runner of this machine holds a lock for."""
    condition = f"state = 'pending' AND lock_path IS NOT NULL AND {IS_HERE}"
    return _where(tx, condition, machine=tx.location.machine)


def may_stall_here(tx: Transaction) -> list[Dispatch]:
    """This machine's dispatches that are at work, and have a limit on idleness."""
    condition = "state = 'pending' AND idle_seconds IS NOT NULL AND activity = 'working'"
    return _where(tx, f"{condition} AND {IS_HERE}", machine=tx.location.machine)


def history(tx: Transaction, task_id: int) -> list[Dispatch]:
    return _where(tx, "implementation_id = :id", id=task_id)


def of_visit(tx: Transaction, task_id: int, visit: int) -> dict[str, Dispatch]:
    """The visit's dispatch at each node. An accepted late handoff replaces the failed one."""
    condition = "implementation_id = :id AND visit = :visit"
    return {each.node: each for each in _where(tx, condition, id=task_id, visit=visit)}


def open_in(tx: Transaction, task: Task) -> list[Dispatch]:
    visit = of_visit(tx, task.id, task.visit)
    return [each for each in visit.values() if each.pending]


def of_latest_visits(tx: Transaction, task_ids: Sequence[int]) -> list[Dispatch]:
    """For each task, the dispatches of the visit that its newest one belongs to."""
    query = """
        SELECT latest.id FROM implementations AS listed
        JOIN dispatches AS latest ON latest.implementation_id = listed.id AND latest.visit = (
            SELECT visit FROM dispatches WHERE implementation_id = listed.id
            ORDER BY id DESC LIMIT 1)
    """
    return _latest_of_each(_for_each(tx, query, task_ids))


def since_work_before(tx: Transaction, task_id: int, visit: int) -> list[Dispatch]:
    """The dispatches of the last visit before this one that handed out work, and all since."""
    found = _where(
        tx,
        """
        implementation_id = :id AND visit >= coalesce((
            SELECT visit FROM dispatches
            WHERE implementation_id = :id AND visit < :visit
              AND worker <> 'person' AND coalesce(deadline_at, started_at) IS NOT NULL
            ORDER BY visit DESC LIMIT 1), 0)
        """,
        id=task_id,
        visit=visit,
    )
    return sorted(_latest_of_each(found))


def leading_up_to(tx: Transaction, task: Task) -> list[Dispatch]:
    """The dispatches that explain where the task stands, the open ones included."""
    visit = task.visit if task.active else task.visit + 1
    return since_work_before(tx, task.id, visit)


def last_failures(tx: Transaction, task_ids: Sequence[int]) -> list[Dispatch]:
    query = """
        SELECT (SELECT max(id) FROM dispatches
                WHERE implementation_id = listed.id AND state = 'failed')
        FROM implementations AS listed
    """
    return list(_for_each(tx, query, task_ids))


def _for_each(tx: Transaction, query: str, task_ids: Sequence[int]) -> Iterator[Dispatch]:
    """The dispatches whose ids the query selects, with `listed` as each of these tasks.

    Asking for them one by one would cost a round trip to the server for each row of the board.
    """
    for first in range(0, len(task_ids), _IDS_IN_A_STATEMENT):
        ids = id_list(task_ids[first : first + _IDS_IN_A_STATEMENT])
        yield from _where(tx, f"id IN ({query} WHERE listed.id IN ({ids}))")


def _latest_of_each(found: Iterable[Dispatch]) -> list[Dispatch]:
    """Where a late handoff was accepted, keep its dispatch in place of the failed one."""
    return list({(each.task_id, each.visit, each.node): each for each in found}.values())


class SweepFlags(NamedTuple):
    """Whether the ledger has any of these, on any machine."""

    late_dispatches: bool
    supervised_dispatches: bool
    idle_limits: bool
    waiting_parents: bool
    open_gates: bool
    watched_agents: bool


def sweep_flags(tx: Transaction, now: datetime) -> SweepFlags:
    # Each condition has a partial index of its own.
    query = """
        SELECT EXISTS (SELECT 1 FROM dispatches WHERE state = 'pending' AND deadline_at < :now),
            EXISTS (SELECT 1 FROM dispatches WHERE state = 'pending' AND lock_path IS NOT NULL),
            EXISTS (SELECT 1 FROM dispatches WHERE state = 'pending' AND idle_seconds IS NOT NULL),
            EXISTS (SELECT 1 FROM dispatches WHERE state = 'pending' AND worker = 'children'),
            EXISTS (SELECT 1 FROM gates WHERE ended_at IS NULL),
            EXISTS (SELECT 1 FROM bindings WHERE watched)
    """
    [row] = tx.rows(query, now=now)
    return SweepFlags._make(map(bool, row))
