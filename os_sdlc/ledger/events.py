"""The `events` table: an append-only record of every change, and all that is asked of it."""

from collections.abc import Iterable
from datetime import datetime
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from os_sdlc.ledger.connection import Row, Transaction
from os_sdlc.model import QUESTION, Dispatch, EventKind, Source, Task
from os_sdlc.text import timestamp

if TYPE_CHECKING:
    from os_sdlc.model.rows import EventRow


# On PostgreSQL an event can be committed after one with a higher id, so the latest are counted too.
_LATE_EVENTS = 200
_MARK = f"""
    SELECT max(id), count(*), (SELECT count(*) FROM ledger_pause)
    FROM events WHERE id > (SELECT max(id) FROM events) - {_LATE_EVENTS}
"""

# An agent that asked a question has left its step for the next to do.
_EARLIER_AGENTS_WORK = f"""
    SELECT id FROM dispatches
    WHERE implementation_id = :task AND visit < :visit
      AND worker = 'agent' AND state = 'complete' AND verdict <> '{QUESTION}'
"""


class Route(NamedTuple):
    from_node: str
    verdict: str
    to_node: str


def append(
    tx: Transaction,
    subject: Task | Dispatch,
    kind: EventKind,
    source: Source,
    now: datetime,
    detail: str = "",
    *,
    verdict: str | None = None,
    content: str | None = None,
    from_node: str | None = None,
    to_node: str | None = None,
) -> None:
    tx.execute(
        """
        INSERT INTO events (implementation_id, dispatch_id, time, kind, source, detail, verdict,
                            content, from_node, to_node)
        VALUES (:task, :dispatch, :now, :kind, :source, :detail, :verdict, :content,
                :from_node, :to_node)
        """,
        task=subject.task_id if isinstance(subject, Dispatch) else subject.id,
        dispatch=subject.id if isinstance(subject, Dispatch) else None,
        now=now,
        kind=kind,
        source=source,
        detail=detail,
        verdict=verdict,
        content=content,
        from_node=from_node,
        to_node=to_node,
    )


def append_to_each(
    tx: Transaction, ids: Iterable[int], kind: EventKind, source: Source, now: datetime, detail: str
) -> None:
    """The same event for each of these tasks."""
    insert = """
        INSERT INTO events (implementation_id, time, kind, source, detail)
        VALUES (:id, :now, :kind, :source, :detail)
    """
    rows = [{"id": id} for id in ids]
    tx.execute_for_each(insert, rows, now=now, kind=kind, source=source, detail=detail)


def routes(tx: Transaction, task_id: int) -> list[Route]:
    """The edges that the task has taken, in order."""
    query = f"""
        SELECT from_node, verdict, to_node FROM events
        WHERE implementation_id = :id AND kind = '{EventKind.ROUTED}' ORDER BY id
    """
    return list(map(Route._make, tx.rows(query, id=task_id)))


def history(tx: Transaction, task_id: int) -> list["EventRow"]:
    query = """
        SELECT time, kind, source, dispatch_id, detail, verdict, content FROM events
        WHERE implementation_id = :id ORDER BY id
    """
    rows = tx.rows(query, id=task_id)
    return [
        {
            "time": timestamp(time),
            "kind": kind,
            "source": source,
            "dispatch_id": dispatch_id,
            "detail": detail,
            "verdict": verdict,
            "content": content,
        }
        for time, kind, source, dispatch_id, detail, verdict, content in rows
    ]


def has_content(tx: Transaction, dispatch: Dispatch, content: str) -> bool:
    """Whether this content was already kept for the dispatch."""
    query = """
        SELECT id FROM events
        WHERE implementation_id = :task AND dispatch_id = :id AND content = :content
    """
    task = dispatch.task_id
    return bool(tx.rows(query, task=task, id=dispatch.id, content=content))


def change_mark(tx: Transaction) -> Row:
    """A value that differs once the ledger has changed."""
    return tuple(tx.rows(_MARK)[0])


class Change(NamedTuple):
    event_id: int
    task_id: int
    kind: str


def newest_changes(tx: Transaction, after: int | None) -> list[Change]:
    """The events that a reader may have missed, who has seen the one with that id; or the last."""
    since = "(SELECT max(id) FROM events)" if after is None else ":after"
    late = _LATE_EVENTS if tx.location.shared else 1
    query = f"SELECT id, implementation_id, kind FROM events WHERE id > {since} - {late}"
    return list(map(Change._make, tx.rows(query, after=after)))


def change_mark_of(tx: Transaction, task_id: int) -> int:
    """A value that differs once this task has changed."""
    query = "SELECT coalesce(max(id), 0) FROM events WHERE implementation_id = :id"
    return int(tx.rows(query, id=task_id)[0][0])


class Event(NamedTuple):
    """An event without its content, which can be megabytes."""

    id: int
    time: datetime
    kind: str
    dispatch_id: int | None
    detail: str


def events_since(tx: Transaction, task_id: int, event_id: int) -> list[Event]:
    query = f"""
        SELECT {", ".join(Event._fields)} FROM events
        WHERE implementation_id = :id AND id > :event ORDER BY id
    """
    return list(map(Event._make, tx.rows(query, id=task_id, event=event_id)))


def content_of(tx: Transaction, event: Event) -> str:
    return tx.rows("SELECT content FROM events WHERE id = :id", id=event.id)[0][0] or ""


class Note(NamedTuple):
    id: int  # its event's
    source: str
    text: str


def notes_of(tx: Transaction, task_id: int, after: int = 0) -> list[Note]:
    """A note to a parent is for its descendants too, even those that start later."""
    query = f"""
        WITH RECURSIVE line (id, parent_id) AS (
            SELECT id, parent_id FROM implementations WHERE id = :id
            UNION ALL
            SELECT above.id, above.parent_id
            FROM implementations AS above JOIN line ON above.id = line.parent_id)
        SELECT id, source, content FROM events
        WHERE implementation_id IN (SELECT id FROM line)
          AND kind = '{EventKind.TOLD}' AND id > :after
        ORDER BY id
    """
    return list(map(Note._make, tx.rows(query, id=task_id, after=after)))


def notes_not_given(tx: Transaction, dispatch: Dispatch) -> list[Note]:
    [(last,)] = tx.rows("SELECT last_note_id FROM dispatches WHERE id = :id", id=dispatch.id)
    return notes_of(tx, dispatch.task_id, after=last or 0)


def set_last_note(tx: Transaction, dispatch: Dispatch, note: Note) -> None:
    update = "UPDATE dispatches SET last_note_id = :note WHERE id = :id"
    tx.execute(update, id=dispatch.id, note=note.id)


def follows_an_agent(tx: Transaction, dispatch: Dispatch, since_visit: int = 0) -> bool:
    """Whether an agent completed an earlier step of this dispatch's task."""
    query, task = f"{_EARLIER_AGENTS_WORK} AND visit > :since LIMIT 1", dispatch.task_id
    return bool(tx.rows(query, task=task, visit=dispatch.visit, since=since_visit))


def notes_not_acted_on(tx: Transaction, dispatch: Dispatch) -> list[Note]:
    """The notes from before this dispatch that no agent has since completed a step with."""
    query = f"""
        WITH own AS (
            SELECT id, kind, dispatch_id FROM events WHERE implementation_id = :task)
        SELECT id, source, content FROM events
        WHERE implementation_id = :task AND kind = '{EventKind.NOTED}' AND NOT EXISTS (
            SELECT 1 FROM own WHERE own.kind = '{EventKind.DISPATCHED}' AND (
                (own.id < events.id AND own.dispatch_id = :id)
                OR (own.id > events.id AND own.dispatch_id IN ({_EARLIER_AGENTS_WORK}))))
        ORDER BY id
    """
    rows = tx.rows(query, task=dispatch.task_id, visit=dispatch.visit, id=dispatch.id)
    return [Note(id, source, text) for id, source, text in rows if text]


def was_resumed_at(tx: Transaction, dispatch: Dispatch, preparation: str) -> bool:
    """Whether `resume`, and not an edge, brought the task to this dispatch.

    `preparation` names the node, if there is one, that `resume` may pass through first.
    """
    query = f"""
        SELECT kind, to_node FROM events WHERE implementation_id = :id AND (
            kind = '{EventKind.RESUMED}'
            OR (kind = '{EventKind.ROUTED}' AND from_node <> :preparation))
        ORDER BY id DESC LIMIT 1
    """
    latest = tx.rows(query, id=dispatch.task_id, preparation=preparation)
    return [tuple(row) for row in latest] == [(EventKind.RESUMED, dispatch.node)]


def deadline_set_at(tx: Transaction, dispatch: Dispatch) -> datetime:
    """The `now` of the last writer that started its clock, or allowed for a wait or a sleep."""
    ended_a_wait = f"kind = '{EventKind.WORKING}' AND source = 'runner'"
    return _last_event_at(
        tx, dispatch, f"kind IN ('{EventKind.CLAIMED}', '{EventKind.SLEPT}') OR ({ended_a_wait})"
    )


def working_since(tx: Transaction, dispatch: Dispatch) -> datetime:
    """When it got its agent, or last came back from a queue or a permission prompt."""
    return _last_event_at(
        tx, dispatch, f"kind IN ('{EventKind.CLAIMED}', '{EventKind.BOUND}', '{EventKind.WORKING}')"
    )


def _last_event_at(tx: Transaction, dispatch: Dispatch, condition: str) -> datetime:
    query = f"""
        SELECT time FROM events
        WHERE implementation_id = :task AND dispatch_id = :id AND ({condition})
        ORDER BY id DESC LIMIT 1
    """
    rows = tx.rows(query, task=dispatch.task_id, id=dispatch.id)
    return rows[0][0] if rows else dispatch.created_at


def was_started_by_a_person(tx: Transaction, task_id: int) -> bool:
    query = (
        f"SELECT source FROM events WHERE implementation_id = :id AND kind = '{EventKind.STARTED}'"
    )
    return any(row[0] == Source.PERSON for row in tx.rows(query, id=task_id))


def was_bound_by_a_hook(tx: Transaction, dispatch: Dispatch) -> bool:
    query = f"""
        SELECT id FROM events
        WHERE implementation_id = :task AND dispatch_id = :id
          AND kind = '{EventKind.BOUND}' AND source = 'hook'
    """
    return bool(tx.rows(query, task=dispatch.task_id, id=dispatch.id))


def last_at(tx: Transaction, task_id: int) -> datetime:
    query = "SELECT time FROM events WHERE implementation_id = :id ORDER BY id DESC LIMIT 1"
    moment: datetime = tx.rows(query, id=task_id)[0][0]
    return moment


def landings_since_reopened(tx: Transaction, task_id: int) -> int:
    """A map may go on after its landing, and land more. A revert takes the count back to none."""
    query = f"""
        SELECT kind FROM events
        WHERE implementation_id = :id AND kind IN ('{EventKind.LANDED}', '{EventKind.REVERTED}')
        ORDER BY id DESC
    """
    kinds = (kind for (kind,) in tx.rows(query, id=task_id))
    return len(list(takewhile(lambda kind: kind == EventKind.LANDED, kinds)))
