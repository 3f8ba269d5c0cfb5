"""What to pick from a task's rows, where there is no room to show it all."""

from collections.abc import Iterable, Sequence

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import ImplementationState
from os_sdlc.views.wording import failure_words, limit_words, pointers, wait_words

if TYPE_CHECKING:
    from os_sdlc.model.rows import GateRow, Row
    from os_sdlc.model.steps import Why

_MOST_WHY_LINES = 8


def leading_row(rows: "Sequence[Row]") -> "Row":
    """The row to show for a whole implementation: the one with a question, or else the last."""
    return next((row for row in rows if row["question"]), rows[-1])


def why_on_board(row: "Row") -> "list[Why]":
    """The part of `why` that the board shows: the last few, and after a success only failures."""
    complete = row["implementation_state"] == ImplementationState.COMPLETE
    worth_saying = [why for why in row["why"] if why["reason"] or not complete]
    return worth_saying[-_MOST_WHY_LINES:]


def remarks(group: "list[Row]") -> list[str]:
    """The notes under an active implementation: its last failure, and what comes next."""
    first, found = group[0], []
    failure = first["last_failure"]
    if not first["current_node"] or any(row["question"] for row in group):
        return []  # `why` explains these, and their last failure may have been mended long ago
    if failure and failure["dispatch_id"] in [row["dispatch_id"] for row in group]:
        found.append(failure["detail"] or "")
    elif failure:
        found.append(f"last failure: {failure_words(failure)}")
    found += filter(None, dict.fromkeys(map(limit_words, group)))
    found += filter(None, map(wait_words, group))
    if first["node"] and all(row["activity"] is None for row in group):
        found.append(f"next: {first['current_node']}, not yet handed out")
    return found


def logs_to_name(group: "list[Row]", gates: "Iterable[GateRow]") -> list[tuple[str, str]]:
    """The logs of what runs or has just failed, unless `why` or the list of gates names them."""
    named = {why["log"] for why in why_on_board(group[0])} | {gate["log"] for gate in gates}
    wanted = (row for row in group if row["activity"] or (row["reason"] and row["current_node"]))
    return [pointer for row in wanted if row["log"] not in named for pointer in pointers(row)]
