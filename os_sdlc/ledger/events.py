"""The `events` table: an append-only record of every change."""

from datetime import datetime

from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Implementation, Json, Source

_FIELDS = ("time", "kind", "source", "dispatch_id", "detail", "verdict", "content")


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
