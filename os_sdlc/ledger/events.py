"""The `events` table: an append-only record of every change."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Implementation, Json, Source, route_label

_FIELDS = ("time", "kind", "source", "dispatch_id", "detail", "verdict", "content")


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
) -> None:
    tx.execute(
        """
        INSERT INTO events (implementation_id, dispatch_id, time, kind, source, detail, verdict,
                            content)
        VALUES (:implementation, :dispatch, :now, :kind, :source, :detail, :verdict, :content)
        """,
        implementation=subject.implementation_id if isinstance(subject, Dispatch) else subject.id,
        dispatch=subject.id if isinstance(subject, Dispatch) else None,
        now=now,
        kind=kind,
        source=source,
        detail=detail,
        verdict=verdict,
        content=content,
    )


def append_route(
    tx: Transaction, implementation_id: int, route: Route, source: Source, now: datetime
) -> None:
    tx.execute(
        """
        INSERT INTO events (implementation_id, time, kind, source, from_node, to_node, detail,
                            verdict)
        VALUES (:implementation, :now, 'routed', :source, :from_node, :to_node, :detail, :verdict)
        """,
        implementation=implementation_id,
        now=now,
        source=source,
        detail=route_label(route.from_node, route.to_node),
        **route._asdict(),
    )


def routes(tx: Transaction, implementation_id: int) -> list[Route]:
    """The edges that the implementation has taken, in order."""
    query = """
        SELECT from_node, verdict, to_node FROM events
        WHERE implementation_id = :id AND kind = 'routed' ORDER BY id
    """
    return list(map(Route._make, tx.rows(query, id=implementation_id)))


def history(tx: Transaction, implementation_id: int) -> list[Json]:
    query = f"SELECT {', '.join(_FIELDS)} FROM events WHERE implementation_id = :id ORDER BY id"
    return [dict(zip(_FIELDS, row, strict=True)) for row in tx.rows(query, id=implementation_id)]


def holds(tx: Transaction, dispatch: Dispatch, content: str) -> bool:
    """Whether this content was already kept for the dispatch."""
    query = """
        SELECT id FROM events
        WHERE implementation_id = :implementation AND dispatch_id = :id AND content = :content
    """
    implementation = dispatch.implementation_id
    return bool(tx.rows(query, implementation=implementation, id=dispatch.id, content=content))
