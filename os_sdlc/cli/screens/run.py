"""What `run` shows: a line for each start and end, a table on a terminal, and a summary."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock

from os_sdlc.cli.declaring import Terminal
from os_sdlc.client import Client
from os_sdlc.model import Action, Cause, Dispatch, LandingState, TaskState, Worker
from os_sdlc.model.phrases import (
    MOST_WAITING,
    change_in_words,
    failure_in_words,
    tasks_in_words,
    with_excerpt,
)
from os_sdlc.model.rows import RunRow, RunSummary
from os_sdlc.text import duration, one_line
from os_sdlc.views.wording import (
    concern_words,
    dollars,
    failure_words,
    headline,
    landing_words,
    pointers,
    repository_names,
    state_word,
    waiting_words,
)

Children = dict[int | None, list["RunRow"]]


def _news_of(dispatch: Dispatch) -> str:
    has_waited = dispatch.active_at and dispatch.active_at != dispatch.started_at
    news = "goes on" if has_waited else "started"
    if dispatch.fallback_for:
        news += f" on {dispatch.host}, in place of {dispatch.fallback_for}"
    if dispatch.unattended:
        deadline = "" if dispatch.awaits_people else "; its deadline runs on"
        news = f"is left for the next run to take up{deadline}"
    elif dispatch.worker == Worker.CHILDREN:
        news = "waits for its children"
    if dispatch.settled_at:
        took = dispatch.settled_at - (dispatch.started_at or dispatch.created_at)
        why = failure_in_words(dispatch.reason, dispatch.cause)
        outcome = f"FAILED {why}" if dispatch.reason else dispatch.verdict
        detail = f": {dispatch.detail}" if dispatch.reason else ""
        news = f"{outcome} after {duration(took.total_seconds())}{detail}"
    return f"{dispatch.node} (dispatch {dispatch.id}) {news}"


class Progress(Terminal):
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._redraw: Callable[[], None] = lambda: None
        self._turn = Lock()
        self._notes: dict[int | None, str] = {}
        self._parents: dict[int | None, int] = {}

    def introduce(self, child_id: int, parent_id: int) -> None:
        self._parents[child_id] = parent_id

    def dispatch_changed(self, dispatch: Dispatch) -> None:
        with self._turn, suppress(OSError):
            self._write(self._line(dispatch.task_id, _news_of(dispatch)))
            self._notes.pop(dispatch.task_id, None)

    def held_up(self, task_id: int | None, news: str) -> None:
        """Say what holds up a task, or with None the whole run; once while it lasts."""
        with self._turn, suppress(OSError):
            if self._notes.get(task_id) != news:
                self._notes[task_id] = news
                self._write(self._line(task_id, news))

    def _line(self, id: int | None, news: str) -> str:
        """A child's line is under the id of the task that a person started."""
        news = one_line(news, 500)
        while parent := self._parents.get(id):
            id, news = parent, f"> {id}  {news}"
        return f"{time.strftime('%H:%M:%S')} {id or '':>3}  {news}"

    def tick(self) -> None:
        self._redraw()

    @contextmanager
    def live(self, client: Client) -> Iterator[None]:
        """Keep a table of what runs below the lines."""
        from rich.live import Live
        from rich.text import Text

        from os_sdlc.cli.screens import terminal  # it loads rich

        def redraw() -> None:
            lines = terminal.board_lines(client.under_way(), client, terminal.width())
            display.update(Text("\n").join([Text(), *lines]), refresh=True)

        with Live(auto_refresh=False, transient=True) as display:
            self._write = lambda line: display.console.print(Text(line))
            self._redraw = redraw
            yield


def summary_text(summary: RunSummary, command: Callable[[str], str]) -> str:
    rows = summary["implementations"]
    several = len({row["repository"] for row in rows} - {None}) > 1
    repositories = repository_names(rows, "") if several else {}
    tops, children = top_rows(summary), _by_parent(rows)
    waiting = sorted(filter(_is_idle, tops), key=lambda row: not row["question"])
    shown = [row for row in tops if not _is_idle(row)] + waiting[:MOST_WAITING]
    blocks = [
        "\n".join(_lines(row, repositories.get(row["repository"]), children)) for row in shown
    ]
    for label, paused in (("waiting for others", False), ("paused", True)):
        rest = (row for row in waiting[MOST_WAITING:] if row["paused"] == paused)
        if more := [row["implementation_id"] for row in rest]:
            blocks.append(f"Also {label}: {tasks_in_words(more)}.")
    if any(row["action"] == Action.PAUSED for row in rows):
        blocks.append(f"To lift every pause: {command('unpause')}")
    at_a_red_base = (
        row for row in rows if any(why["cause"] == Cause.BASE_RED for why in row["why"])
    )
    if ids := [row["implementation_id"] for row in at_a_red_base]:
        see = f"For its log, and one command that goes on: {command('status')}"
        blocks.append(f"A red base stopped {tasks_in_words(ids)}. {see}")
    if stopped := summary["stopped"]:
        go_on = " && ".join(filter(None, (summary["resume"], command("run"))))
        blocks.append(f"Stopped early: {stopped}\nTo go on, with the same flags: {go_on}")
    return "\n" + "\n\n".join(blocks) if blocks else "No task is active."


def top_rows(summary: RunSummary) -> list[RunRow]:
    """Without the children of those in it: how a task did is for the task to say."""
    ids = {row["implementation_id"] for row in summary["implementations"]}
    return [row for row in summary["implementations"] if row["parent_id"] not in ids]


def _by_parent(rows: Iterable[RunRow]) -> Children:
    found: Children = {}
    for row in rows:
        found.setdefault(row["parent_id"], []).append(row)
    return found


def _is_idle(row: RunRow) -> bool:
    return bool(row["waits_for"]) or row["action"] == Action.PAUSED


def _lines(row: RunRow, repository: str | None, children: Children) -> Iterator[str]:
    name = f"Task {row['implementation_id']}"
    yield _heading(f"{name} in {repository}" if repository else name, row, children)
    yield from _about_the_work(row)
    yield from _child_lines(row, children)
    yield from _what_next(row)


def _child_lines(parent: RunRow, children: Children) -> Iterator[str]:
    for row in children.get(parent["implementation_id"], ()):
        lines = [_heading(f"Child {row['implementation_id']}", row, children)]
        lines += _child_lines(row, children)
        if row["implementation_state"] != TaskState.COMPLETE:
            lines += _what_next(row)
        yield from (f"  {line}" for line in lines)


def _heading(name: str, row: RunRow, children: Children) -> str:
    state = waiting_words(row) if row["waits_for"] else state_word(row)
    if row["question"]:
        state = "waits for you"
    elif row["action"] == Action.AWAIT_CHILDREN and not row["paused"]:
        state = "waits for its children"
    cost = _cost(row, children)
    return f"{name}, {state}{f' ({dollars(cost)})' if cost else ''}: {headline(row['task'], 50)}"


def _cost(row: RunRow, children: Children) -> float:
    below = children.get(row["implementation_id"], ())
    return (row["cost_usd"] or 0) + sum(_cost(each, children) for each in below)


def _about_the_work(row: RunRow) -> Iterator[str]:
    yield from (f"  concern, {concern_words(each)}" for each in row["concerns"])
    if row["pull_request"] or row["landing"] not in (None, LandingState.READY):
        yield f"  {landing_words(row)}"
    elif not row["waits_for"]:
        yield f"  {row['work_location']['summary']}"
    if row["diffstat"]:
        yield f"  {change_in_words(row['diffstat'])}"
    if row["not_landed"]:
        yield f"  {landing_words(row)}"


def _what_next(row: RunRow) -> Iterator[str]:
    for why in row["why"]:
        yield f"  {with_excerpt(why)}"
        yield from (f"  {label}: {target}" for label, target in pointers(why))
    could_not_go_on = row["cut_short"] and row["current_node"] and not row["why"]
    if could_not_go_on and (failure := row["last_failure"]):
        yield f"  last failure: {failure_words(failure)}: {failure['detail']}"
        yield from (f"  {label}: {target}" for label, target in pointers(row))
    if row["question"]:
        yield f"  {one_line(row['question'])}"
    yield from (f"    {command}" for command in row["commands"])
