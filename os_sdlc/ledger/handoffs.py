"""What the work left on its dispatch: handoffs, the commit tested and the cost."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger.connection import Transaction


class Handoff(NamedTuple):
    content: str | None
    late_content: str | None
    late_verdict: str | None
    gist: str | None
    tested_commit: str | None
    tested_dirty: bool | None
    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None


class Usage(NamedTuple):
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    def plus(self, other: "Usage") -> "Usage":
        """A sum is unknown if either part is."""
        pairs = zip(self, other, strict=True)
        return Usage._make(None if a is None or b is None else a + b for a, b in pairs)


_SELECT = f"SELECT {', '.join(Handoff._fields)} FROM dispatches WHERE id = :id"


def get(tx: Transaction, dispatch_id: int) -> Handoff:
    return Handoff._make(tx.rows(_SELECT, id=dispatch_id)[0])


def latest_of_each_node(tx: Transaction, task_id: int, before_visit: int) -> list[int]:
    """The ids of the dispatches that hold each node's latest handoff, accepted or not."""
    rows = tx.rows(
        """
        SELECT max(id) FROM dispatches
        WHERE implementation_id = :id AND visit < :visit
          AND (content IS NOT NULL
               OR (late_content IS NOT NULL AND state = 'failed'
                   AND coalesce(worker, '') <> 'person'))
        GROUP BY node, state
        """,
        id=task_id,
        visit=before_visit,
    )
    return sorted(id for (id,) in rows)


def set_late(tx: Transaction, dispatch_id: int, content: str, verdict: str | None) -> None:
    tx.execute(
        "UPDATE dispatches SET late_content = :content, late_verdict = :verdict WHERE id = :id",
        id=dispatch_id,
        content=content,
        verdict=verdict,
    )


def set_tested(tx: Transaction, dispatch_id: int, commit: str | None, dirty: bool | None) -> None:
    tx.execute(
        "UPDATE dispatches SET tested_commit = :commit, tested_dirty = :dirty WHERE id = :id",
        id=dispatch_id,
        commit=commit,
        dirty=dirty,
    )


def set_usage(tx: Transaction, dispatch_id: int, usage: Usage) -> None:
    tx.execute(
        """
        UPDATE dispatches
        SET cost_usd = :cost_usd, input_tokens = :input_tokens, output_tokens = :output_tokens
        WHERE id = :id
        """,
        id=dispatch_id,
        **usage._asdict(),
    )


def cost_since(tx: Transaction, since: datetime) -> float | None:
    """That of the dispatches that have settled since then."""
    query = "SELECT sum(cost_usd) FROM dispatches WHERE settled_at >= :since"
    total = tx.rows(query, since=since)[0][0]
    return None if total is None else round(total, 6)


def last_of_an_agent(tx: Transaction, task_id: int) -> int | None:
    """The dispatch of the last agent that completed with a handoff."""
    query = """
        SELECT max(id) FROM dispatches
        WHERE implementation_id = :id AND worker = 'agent' AND state = 'complete' AND content <> ''
    """
    id: int | None = tx.rows(query, id=task_id)[0][0]
    return id


def mentioning(tx: Transaction, task_id: int, word: str) -> list[int]:
    """The dispatches of agents and people whose handoffs have the word, the newest first."""
    query = """
        SELECT id FROM dispatches
        WHERE implementation_id = :id AND state = 'complete' AND worker IN ('agent', 'person')
          AND lower(content) LIKE :pattern
        ORDER BY id DESC
    """
    return [id for (id,) in tx.rows(query, id=task_id, pattern=f"%{word}%")]
