"""The `follow_ups` table: work that a handoff noticed, and left.

Each has the key that its task will get. So it is started once a task has that key, and never twice.
"""

import re
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

from os_sdlc.backlog.markdown import items_in_blocks
from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import MAX_ID, Transaction
from os_sdlc.model import MOST_FOLLOW_UPS, Dispatch

LABELS = ("follow-ups", "follow-up", "followups", "followup", "follow_ups", "follow ups")
# A line says that there are none if it begins with a denial, and has no word that names any work.
_NOTHING = re.compile(
    r"(?:there (?:are|is|were) )?(?:none|nothing|no|n/a)"
    r"(?:\W++(?:follow.?ups?|tasks?|items?|work|issues|new|more|other|further|additional|else"
    r"|noticed|identified|found|noted|seen|needed|required|left|remaining|add|report|note|do"
    r"|everything|all|in|within|out|outside|of|scope|covered|done|complete|is|are|was|were"
    r"|i|that|this|the|to|for|at|so|far|now|time|here)\b)*+\W*+"
)
_LONGEST = 500
_SELECT = "SELECT id, implementation_id, dispatch_id, noticed_at, key, task FROM follow_ups"


class FollowUp(NamedTuple):
    id: int
    task_id: int  # the one whose handoff named it
    dispatch_id: int
    noticed_at: datetime
    key: str
    text: str


def add_from(tx: Transaction, dispatch: Dispatch, handoff: str, now: datetime) -> None:
    """Those in its blocks, unless an earlier handoff of the same task has named them."""
    whole = f"`os-sdlc handoff {dispatch.id}`"
    items = items_in_blocks(tx.as_stored(handoff), LABELS)
    texts = [each for each in dict.fromkeys(items) if _names_work(_plain(each))]
    if (more := len(texts) - MOST_FOLLOW_UPS) > 0:
        texts[MOST_FOLLOW_UPS:] = [f"Do the last {more:,} of the follow-ups that {whole} lists"]
    insert = """
        INSERT INTO follow_ups (implementation_id, dispatch_id, noticed_at, key, task)
        SELECT :task_id, :dispatch, :now, :key, :text
        WHERE NOT EXISTS (SELECT 1 FROM follow_ups WHERE key = :key)
    """
    for text in texts:
        key = f"follow-up-{dispatch.task_id}-{sha256(_plain(text).encode()).hexdigest()[:8]}"
        kept = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… ({whole} has the rest)"
        tx.execute(
            insert, task_id=dispatch.task_id, dispatch=dispatch.id, now=now, key=key, text=kept
        )


def _names_work(line: str) -> bool:
    return bool(line) and not _NOTHING.fullmatch(line)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip("-*_.()[] ")


def not_started(tx: Transaction) -> list[FollowUp]:
    query = f"""
        {_SELECT} WHERE NOT EXISTS (SELECT 1 FROM implementations WHERE key = follow_ups.key)
        ORDER BY id
    """
    return list(map(FollowUp._make, tx.rows(query)))


def get(tx: Transaction, id: int) -> FollowUp:
    for row in tx.rows(f"{_SELECT} WHERE id = :id", id=max(0, min(id, MAX_ID))):
        return FollowUp._make(row)
    message = f"there is no follow-up {id} in the ledger {tx.location}"
    raise Problem("unknown_follow_up", message, f"see the ids: {tx.location.command('report')}")


def started_as(tx: Transaction, follow_up: FollowUp) -> int | None:
    query = "SELECT min(id) FROM implementations WHERE key = :key"
    id: int | None = tx.rows(query, key=follow_up.key)[0][0]
    return id
