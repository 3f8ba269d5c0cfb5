"""How far parents' children have come, and what they have cost."""

from collections.abc import Iterable

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.ledger.connection import Transaction


class Child(NamedTuple):
    id: int
    state: str


def latest_children(tx: Transaction, parent_ids: Iterable[int]) -> dict[int, list[Child]]:
    """For each that is a parent, the children that it waits for or last did. One query at most."""
    if not (listed := ", ".join(f"{id:d}" for id in parent_ids)):
        return {}
    query = f"""
        SELECT id, state, parent_id, parent_dispatch_id FROM implementations
        WHERE parent_id IN ({listed})
    """
    rows = sorted(map(tuple, tx.rows(query)))
    latest = dict(sorted((parent, dispatch) for *_, parent, dispatch in rows))
    found: dict[int, list[Child]] = {parent: [] for parent in latest}
    for id, state, parent, dispatch in rows:
        if dispatch == latest[parent]:
            found[parent].append(Child(id, state))
    return found


def cost_of(tx: Transaction, ids: Iterable[int]) -> float | None:
    """The sum of what hosts have reported for these implementations."""
    listed = ", ".join(f"{id:d}" for id in ids)
    query = f"SELECT sum(cost_usd) FROM dispatches WHERE implementation_id IN ({listed})"
    total = tx.rows(query)[0][0] if listed else None
    return None if total is None else round(total, 6)


def cost_of_each(tx: Transaction, ids: Iterable[int]) -> dict[int, float]:
    """Only those for which a host has reported any."""
    listed = ", ".join(f"{id:d}" for id in ids)
    query = f"""
        SELECT implementation_id, sum(cost_usd) FROM dispatches
        WHERE implementation_id IN ({listed}) AND cost_usd IS NOT NULL GROUP BY implementation_id
    """
    return {row[0]: row[1] for row in tx.rows(query)} if listed else {}
