"""`status` and `implementation-status`."""

from datetime import datetime

from os_sdlc.api.context import Context
from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import WrongUsage
from os_sdlc.ledger import implementations
from os_sdlc.ledger.searching import STATES, Search
from os_sdlc.views.board import board, board_matching, board_of_open_dispatches
from os_sdlc.workflow.reviewing import diffstat_of

if TYPE_CHECKING:
    from os_sdlc.model.rows import Board, History

_LONGEST_GREP = 1000
_MOST_DIFFSTATS = 10  # each costs several git commands


def status(
    context: Context, everything: bool, state: str | None, grep: str | None, since: str | None
) -> "Board":
    search = _search(state, grep, since, context.now)
    if not context.location.exists():
        return {"implementations": [], "gates": [], "ledger_paused": False}
    with context.opened(only_reads=True) as (ledger, now), ledger.reading() as tx:
        if search:  # read `since` again, by the ledger's clock
            found = board_matching(tx, search._replace(since=_start_of(since, now)), now)
        else:
            found = board(tx, now, everything=everything)
        questions = [row for row in found["implementations"] if row["verdicts"] and row["branch"]]
        del questions[_MOST_DIFFSTATS:]
        asking = [implementations.get(tx, row["implementation_id"]) for row in questions]
    for row, task in zip(questions, asking, strict=True):
        row["diffstat"] = diffstat_of(ledger.location, task)
    return found


def _search(state: str | None, grep: str | None, since: str | None, now: datetime) -> Search | None:
    if state is not None and state not in STATES:
        raise WrongUsage(f"--state {state!r} is no state. Write one of: {', '.join(STATES)}.")
    if grep and len(grep) > _LONGEST_GREP:
        raise WrongUsage(f"--grep takes at most {_LONGEST_GREP:,} characters.")
    search = Search(state, grep, _start_of(since, now))
    return None if search == Search() else search


def _start_of(since: str | None, now: datetime) -> datetime | None:
    if since is None:
        return None
    from os_sdlc.api.periods import start_of

    return start_of(since, now)


def under_way(context: Context) -> "Board":
    """Only what is handed out or asked now. It runs no git, so the runner can redraw it often."""
    with context.opened(only_reads=True) as (ledger, now), ledger.reading() as tx:
        return board_of_open_dispatches(tx, now)


def implementation_status(context: Context, implementation_id: int) -> "History":
    from os_sdlc.views.history import history

    with context.opened(only_reads=True) as (ledger, now), ledger.reading() as tx:
        found = history(tx, implementation_id, now)
        task = implementations.get(tx, implementation_id)
    if found["verdicts"] or not task.active:
        found["diffstat"] = diffstat_of(ledger.location, task)
    return found
