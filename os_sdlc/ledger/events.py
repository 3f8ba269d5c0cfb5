"""The `events` table: an append-only record of every change."""

from collections.abc import Iterable
from datetime import datetime

from os_sdlc.cheap_typing import TYPE_CHECKING, NamedTuple
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Implementation, Source
from os_sdlc.text import timestamp

if TYPE_CHECKING:  # most hooks need no rows
    from os_sdlc.model.rows import EventRow


class Route(NamedTuple):
    from_node: str
    verdict: str
    to_node: str


def append(
    tx: Transaction,
    subject: Implementation | Dispatch,
    kind: str,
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
        VALUES (:implementation, :dispatch, :now, :kind, :source, :detail, :verdict, :content,
                :from_node, :to_node)
        """,
        implementation=subject.implementation_id if isinstance(subject, Dispatch) else subject.id,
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
    tx: Transaction, ids: Iterable[int], kind: str, source: Source, now: datetime, detail: str
) -> None:
    """The same event for each of these implementations."""
    insert = """
        INSERT INTO events (implementation_id, time, kind, source, detail)
        VALUES (:id, :now, :kind, :source, :detail)
    """
    rows = [{"id": id} for id in ids]
    tx.execute_for_each(insert, rows, now=now, kind=kind, source=source, detail=detail)


def routes(tx: Transaction, implementation_id: int) -> list[Route]:
    """The edges that the implementation has taken, in order."""
    query = """
        SELECT from_node, verdict, to_node FROM events
        WHERE implementation_id = :id AND kind = 'routed' ORDER BY id
    """
    return list(map(Route._make, tx.rows(query, id=implementation_id)))


def history(tx: Transaction, implementation_id: int) -> list["EventRow"]:
    query = """
        SELECT time, kind, source, dispatch_id, detail, verdict, content FROM events
        WHERE implementation_id = :id ORDER BY id
    """
    rows = tx.rows(query, id=implementation_id)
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


def holds(tx: Transaction, dispatch: Dispatch, content: str) -> bool:
    """Whether this content was already kept for the dispatch."""
    query = """
        SELECT id FROM events
        WHERE implementation_id = :implementation AND dispatch_id = :id AND content = :content
    """
    implementation = dispatch.implementation_id
    return bool(tx.rows(query, implementation=implementation, id=dispatch.id, content=content))
