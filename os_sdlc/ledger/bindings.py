"""The `bindings` table: which of a host's agents works on a dispatch, and what is known of it."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import MAX_ID, Transaction
from os_sdlc.model import Dispatch


class Binding(NamedTuple):
    dispatch_id: int
    host: str | None = None
    host_home: str | None = None  # the folder under which the host keeps transcripts
    session_id: str | None = None
    agent_id: str | None = None  # the session's own id, for an agent that is no subagent
    launch_id: str | None = None
    foreground: bool = False
    transcript: str | None = None
    misses: int = 0  # searches for the transcript that found nothing new
    search_at: datetime | None = None
    seen_state: str | None = None  # the transcript's size and mtime when its turn was seen ended
    seen_at: datetime | None = None
    asked_at: datetime | None = None  # when it met a permission prompt
    prompt_unconfirmed: bool = False  # whether one look found nothing to back that prompt
    reminded: bool = False
    refused: bool = False  # whether the guard refused its latest stop
    relayed: bool = False


_OLDEST_READ = 16
_COLUMNS = ", ".join(f"bindings.{name}" for name in Binding._fields)


def _where(tx: Transaction, condition: str, **parameters: object) -> list[Binding]:
    rows = tx.rows(f"SELECT {_COLUMNS} FROM bindings WHERE {condition}", **parameters)
    return list(map(Binding._make, rows))


def get(tx: Transaction, dispatch_id: int) -> Binding:
    """The dispatch's binding; an empty one if nothing is known."""
    return next(iter(_where(tx, "dispatch_id = :id", id=dispatch_id)), Binding(dispatch_id))


def of_agent(tx: Transaction, agent_id: str) -> Binding | None:
    """The agent's binding to an open dispatch, or else to the one that ended last."""
    condition = """
        agent_id = :agent
        ORDER BY watched DESC, (SELECT settled_at FROM dispatches WHERE id = dispatch_id) DESC,
                 dispatch_id DESC
        LIMIT 1
    """
    return next(iter(_where(tx, condition, agent=agent_id)), None)


def unrelayed(tx: Transaction, session_id: str) -> list[Binding]:
    return _where(tx, "NOT relayed AND session_id = :session", session=session_id)


def watched_here(tx: Transaction) -> list[tuple[Binding, Dispatch]]:
    """The bindings of the pending dispatches that this machine judges.

    Not the runner's: it sees its agents exit, which beats any transcript or hook.
    """
    return _watched(tx, "")


def watched_for(tx: Transaction, dispatch_id: int) -> list[tuple[Binding, Dispatch]]:
    """The oldest few of those, and all of this dispatch's task."""
    oldest = _watched(tx, f"ORDER BY dispatch_id LIMIT {_OLDEST_READ}")
    if len(oldest) < _OLDEST_READ:
        return oldest
    condition = """
        AND dispatch_id > :last
        AND implementation_id = (SELECT implementation_id FROM dispatches WHERE id = :id)
    """
    return oldest + _watched(tx, condition, last=oldest[-1][1].id, id=min(dispatch_id, MAX_ID))


def _watched(tx: Transaction, more: str, **parameters: object) -> list[tuple[Binding, Dispatch]]:
    rows = tx.rows(
        f"""
        SELECT {_COLUMNS}, {dispatches.COLUMNS}
        FROM bindings JOIN dispatches ON dispatches.id = dispatch_id
        WHERE watched AND lock_path IS NULL AND {dispatches.IS_HERE} {more}
        """,
        machine=tx.location.machine,
        **parameters,
    )
    split = len(Binding._fields)
    return [(Binding._make(row[:split]), Dispatch._make(row[split:])) for row in rows]


def save(tx: Transaction, binding: Binding) -> None:
    # `watched` repeats "the dispatch is pending", so that an index can skip all the others.
    values = ", ".join(f":{name}" for name in Binding._fields)
    changes = ", ".join(f"{name} = excluded.{name}" for name in Binding._fields[1:])
    tx.execute(
        f"""
        INSERT INTO bindings (watched, {", ".join(Binding._fields)})
        VALUES ((SELECT state = 'pending' FROM dispatches WHERE id = :dispatch_id), {values})
        ON CONFLICT (dispatch_id) DO UPDATE SET {changes}
        """,
        **binding._asdict(),
    )


def stop_watching(tx: Transaction, dispatch_id: int) -> None:
    tx.execute("UPDATE bindings SET watched = false WHERE dispatch_id = :id", id=dispatch_id)


def next_in_transcript(tx: Transaction, dispatch: Dispatch, transcript: str) -> datetime | None:
    """When the same agent or session was first given other work."""
    query = """
        SELECT created_at FROM bindings JOIN dispatches ON dispatches.id = dispatch_id
        WHERE dispatch_id > :id AND transcript = :transcript AND created_at >= :settled
        ORDER BY dispatch_id LIMIT 1
    """
    rows = tx.rows(query, id=dispatch.id, transcript=transcript, settled=dispatch.settled_at)
    return next((row[0] for row in rows), None)
