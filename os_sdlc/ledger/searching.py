"""Finding implementations in all of history."""

import re
from datetime import datetime

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.ledger.implementations import where
from os_sdlc.model import Implementation, ImplementationState

# What `status --state` takes: each state, and then some parts of them.
STATES = {
    **{state.value: f"state = '{state}'" for state in ImplementationState},
    "waiting": """
        state = 'active' AND visit = 0 AND EXISTS (
            SELECT 1 FROM dependencies
            JOIN implementations AS earlier ON earlier.id = predecessor_id
            WHERE implementation_id = implementations.id AND earlier.state <> 'complete')
    """,
    "paused": "state = 'active' AND (paused_at IS NOT NULL OR EXISTS (SELECT 1 FROM ledger_pause))",
    "unlanded": "state = 'complete' AND worktree IS NOT NULL AND landed_at IS NULL",
    "landed": "landed_commit IS NOT NULL",
}


class Search(NamedTuple):
    state: str | None = None  # a name in `STATES`
    text: str | None = None
    since: datetime | None = None


def matching(tx: Transaction, search: Search) -> list[Implementation]:
    """The active ones, oldest first; then the finished ones, latest first."""
    conditions = [STATES[search.state]] if search.state else []
    if search.since:
        conditions.append("finished_at IS NULL OR finished_at >= :since OR landed_at >= :since")
    pattern = None
    if search.text:
        # Not `lower()`: SQLite's knows only ASCII, and PostgreSQL's depends on the locale.
        operator, write = ("~", _regex) if tx.location.shared else ("GLOB", _glob)
        pattern = write(storable(search.text))
        conditions.append(f"task {operator} :pattern OR key {operator} :pattern")
    condition = " AND ".join(f"({each})" for each in conditions) or "TRUE"
    found = where(tx, condition, since=search.since, pattern=pattern)
    finished = sorted((each.finished_at, each) for each in found if each.finished_at)
    return [*sorted(each for each in found if each.active), *(each for _, each in finished[::-1])]


def _cases(character: str) -> str:
    forms = {character, character.lower(), character.upper(), character.casefold()}
    return "".join(sorted(form for form in forms if len(form) == 1))


def _regex(text: str) -> str:
    return "".join(f"[{re.escape(_cases(character))}]" for character in text)


def _glob(text: str) -> str:
    # In brackets, only `^` has a meaning when it stands alone.
    return "*" + "".join(each if each == "^" else f"[{_cases(each)}]" for each in text) + "*"
