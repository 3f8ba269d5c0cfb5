"""What `run` shows as it works: a line for each start and end, and on a terminal a table."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock

from os_sdlc.cli.declaring import Terminal
from os_sdlc.client import Client
from os_sdlc.model import Dispatch, Worker
from os_sdlc.model.phrases import failure_in_words
from os_sdlc.model.rows import Report
from os_sdlc.text import duration, one_line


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
    def __init__(self, write: Callable[[str], None], reporting: Client | None = None) -> None:
        """With the client that is `reporting`, it keeps the run's report for `show_the_report`."""
        self._write = write
        self._reporting = reporting
        self.show_the_report: Callable[[], None] = lambda: None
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

    def run_ended(self, read_its_report: Callable[[], Report]) -> None:
        if self._reporting:
            from os_sdlc.cli.screens import report, terminal  # they load rich

            lines = list(report.report_lines(read_its_report(), self._reporting, short=True))
            self.show_the_report = lambda: terminal.show(lines)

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
