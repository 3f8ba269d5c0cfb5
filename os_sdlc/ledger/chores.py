"""What a sweep may have to do. One narrow query tells, since as a rule it is nothing."""

from datetime import datetime

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.ledger.connection import Transaction


class Chores(NamedTuple):
    """Whether the ledger has any of these, on any machine."""

    late_dispatches: bool
    supervised_dispatches: bool
    idle_limits: bool
    waiting_parents: bool
    open_gates: bool
    watched_agents: bool


def look(tx: Transaction, now: datetime) -> Chores:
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
    return Chores._make(map(bool, row))
