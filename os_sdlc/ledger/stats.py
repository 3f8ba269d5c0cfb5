"""Settled dispatches, counted by the database: those that are alike come back as one row."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import BigInteger, Executable, and_, cast, extract, func, or_, select, true

from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.schema import dispatches, implementations
from os_sdlc.model import Worker

BATCH = 50_000
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


class Tally(NamedTuple):
    map: str
    map_digest: str
    parent_map: str | None  # for a child's dispatches: where its parent waited
    parent_node: str | None
    host: str | None
    model: str | None
    node: str
    kind: str
    verdict: str
    reason: str | None
    cause: str | None
    settled_by: str
    accepted_late: bool
    taken_up: bool  # whether anything shows that somebody had the work
    allowed_seconds: float | None
    seconds: int
    dispatches: int
    first_id: int
    last_id: int
    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None


def settled_since(ledger: Ledger, since: datetime | None) -> list[Tally]:
    """Read in batches: on SQLite a commit waits for readers, and would give up on a long one."""
    # SQLite compares times as text, and is handed this one without its zone.
    after = (since or _LONG_AGO).astimezone(UTC)
    tallies: list[Tally] = []
    while True:
        with ledger.sqlalchemy() as connection:
            until = connection.scalar(_end_of_batch(after))
            tallies += map(Tally._make, connection.execute(_tallies(after, until)))
        if until is None:
            return tallies
        after = until


def _end_of_batch(after: datetime) -> Executable:
    time = dispatches.c.settled_at
    return select(time).where(time > after).order_by(time).offset(BATCH - 1).limit(1)


def _tallies(after: datetime, until: datetime | None) -> Executable:
    column = dispatches.c
    began = func.coalesce(column.started_at, column.created_at)
    taken_up = or_(
        column.started_at.is_not(None),
        column.late_verdict.is_not(None),
        column.worker.is_not_distinct_from(Worker.PERSON),
    )
    seconds = cast(extract("epoch", column.settled_at) - extract("epoch", began), BigInteger)
    parent, waiting = implementations.alias("parent"), dispatches.alias("waiting")
    # A late handoff that was accepted is the work of the agent whose dispatch had failed.
    failed = dispatches.alias("failed")
    same_visit = (failed.c[name] == column[name] for name in ("implementation_id", "visit", "node"))
    tables = (
        # Were it an inner join, SQLite could begin with every task that there ever was.
        dispatches.outerjoin(implementations)
        .outerjoin(parent, parent.c.id == implementations.c.parent_id)
        .outerjoin(waiting, waiting.c.id == implementations.c.parent_dispatch_id)
        .outerjoin(failed, and_(column.accepted_late, *same_visit, ~failed.c.accepted_late))
    )
    alike = (
        implementations.c.map_name,
        implementations.c.map_digest,
        parent.c.map_name,
        waiting.c.node,
        func.coalesce(column.host, failed.c.host).label("host"),
        func.coalesce(column.model, failed.c.model).label("model"),
        *column["node", "kind", "verdict", "reason", "cause", "settled_by", "accepted_late"],
        taken_up.label("taken_up"),
        column.allowed_seconds,
        seconds.label("seconds"),
    )
    return (
        select(
            *alike,
            func.count(),
            func.min(column.id),
            func.max(column.id),
            func.sum(column.cost_usd),
            cast(func.sum(column.input_tokens), BigInteger),
            cast(func.sum(column.output_tokens), BigInteger),
        )
        .select_from(tables)
        .where(column.settled_at > after, column.settled_at <= until if until else true())
        .group_by(*alike)
    )
