"""Looking at the ledger: `status`, `implementation-status`, `logs`, `stats` and `probe`."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from datetime import datetime

from os_sdlc.api.context import Context
from os_sdlc.errors import LedgerReadOnly, WrongUsage, refuse_together
from os_sdlc.hosts import transcripts as probing
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.tasks import STATES, Search
from os_sdlc.model import Task, TaskState
from os_sdlc.model.replies import Logs
from os_sdlc.model.rows import Board, History, Overview, Stats
from os_sdlc.system.inputs import start_of
from os_sdlc.text import time_or_none
from os_sdlc.views.board import board, board_matching, board_of_open_dispatches
from os_sdlc.workflow.steps.work_summary import diffstat_of
from os_sdlc.workflow.sweep.sweep import sweep

_LONGEST_GREP = 1000
_MOST_DIFFSTATS = 10  # each costs several git commands


def status(
    context: Context,
    everything: bool,
    state: str | None,
    grep: str | None,
    since: str | None,
    id: int | None = None,
) -> Board:
    """The task with that `id` counts as a match of `grep`."""
    search = _search(state, grep, since, context.now)
    search = search and search._replace(id=id)
    if not context.location.exists():
        return {
            "implementations": [],
            "queue": [],
            "red_bases": [],
            "gates": [],
            "ledger_paused": False,
        }
    with context.opened(only_reads=True) as (ledger, now):

        def read(wanted: Search | None) -> Board:
            with ledger.reading() as tx:
                if wanted:  # read `since` again, by the ledger's clock
                    return board_matching(tx, wanted._replace(since=_start_of(since, now)), now)
                return board(tx, now, everything=everything)

        found = read(search)
        may_be_reverted = (
            read(search._replace(state="landed")) if search and state == "reverted" else found
        )
        if _notices_reverts(ledger, may_be_reverted["implementations"], now):
            found = read(search)
        questions = [row for row in found["implementations"] if row["verdicts"] and row["branch"]]
        del questions[_MOST_DIFFSTATS:]
        with ledger.reading() as tx:
            asking = [tasks.get(tx, row["implementation_id"]) for row in questions]
    for row, task in zip(questions, asking, strict=True):
        row["diffstat"] = diffstat_of(ledger.location, task)
    return found


def _notices_reverts(ledger: Ledger, rows: Sequence[Overview], now: datetime) -> bool:
    """Only git knows of a revert by hand."""
    if not (landed := {row["implementation_id"] for row in rows if row["landed_commit"]}):
        return False
    from os_sdlc.workflow.landing.reverted import notice_reverts

    return notice_reverts(ledger, landed, now)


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
    return start_of(since, now)


def under_way(context: Context) -> Board:
    """Only what is handed out or asked now. It runs no git, so the runner can redraw it often."""
    with context.opened(only_reads=True) as (ledger, now), ledger.reading() as tx:
        return board_of_open_dispatches(tx, now)


def implementation_status(context: Context, task_id: int) -> History:
    from os_sdlc.views.history import history

    with context.opened(only_reads=True) as (ledger, now):

        def read() -> tuple[History, Task]:
            with ledger.reading() as tx:
                return history(tx, task_id, now), tasks.get(tx, task_id)

        found, task = read()
        if _notices_reverts(ledger, [found], now):
            found, task = read()
    if found["verdicts"] or not task.active:
        found["diffstat"] = diffstat_of(ledger.location, task)
    return found


def log_pages(
    context: Context,
    task_id: int,
    *,
    raw: bool = False,
    after: str | None = None,
    following: bool = False,
) -> Generator[Logs, None, None]:
    """Pages of bounded size: all there are now, or if `following`, until the task has ended.

    It never sleeps. After a page with no `more`, the follower waits before it asks again.
    """
    from os_sdlc.views.logs.page import restored
    from os_sdlc.views.logs.story import Reading

    position = restored(after)
    with context.opened(only_reads=True) as (ledger, now):
        while True:
            reading = Reading(ledger, task_id, position, now, raw=raw, following=following)
            page = reading.read()
            yield page
            if page["more"]:
                continue
            if not (following and page["implementation_state"] == TaskState.ACTIVE):
                return
            now = ledger.now()
            with suppress(LedgerReadOnly):  # opening it has warned of that
                sweep(ledger, now)


def logs(context: Context, task_id: int, raw: bool, after: str | None) -> Logs:
    read = list(log_pages(context, task_id, raw=raw, after=after))
    return {**read[-1], "entries": [entry for page in read for entry in page["entries"]]}


def stats(
    context: Context, since: str | None, everything: bool, map_name: str | None, by: str | None
) -> Stats:
    from os_sdlc.ledger.stats import settled_since
    from os_sdlc.views.stats import maps_of, with_submaps

    refuse_together(since=since, all=everything)
    if by not in (None, "model"):
        raise WrongUsage(f"--by takes model, which splits by host and model; not {by!r}.")
    since = "30d" if since is None else since
    start_of(since, context.now)  # a bad period is refused even where there is no ledger
    if not context.location.exists():
        return {"since": None, "maps": []}
    with context.opened(only_reads=True) as (ledger, now):
        start = None if everything else start_of(since, now)
        found = maps_of(settled_since(ledger, start), by_model=by is not None)
    shown = found if map_name is None else with_submaps(found, map_name)
    return {"since": time_or_none(start), "maps": shown}


def probe_transcript(transcript: str) -> dict[str, str | None]:
    turn = probing.probe(transcript)
    return {"host": turn.host, "turn": str(turn.state), "at": time_or_none(turn.at)}
