"""How an operation tells its front end what it is doing. Nothing below the front ends prints."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from os_sdlc.model import Dispatch

if TYPE_CHECKING:
    from os_sdlc.model.rows import Report


class Observer:
    """This one is silent. A front end overrides what it wants to show."""

    # Whether a long operation may take over the signals that end and suspend this process.
    lends_signals = False
    lends_stdin = False  # whether a check may read this process's stdin
    interrupted = False  # set if such a signal ended a run. A front end sets it to stop a landing

    def warn(self, text: str) -> None:
        """Something that did not stop the operation."""

    def say(self, news: str) -> None:
        """What a gate waits for, and where it logs."""

    def show(self, stream: int, output: bytes) -> None:
        """A piece of a check's output."""

    def landing_began(self) -> None:
        """From here on, the ledger says what becomes of a `land` or a `revert`."""

    def dispatch_changed(self, dispatch: Dispatch) -> None:
        """The runner has started the dispatch, or has seen it end."""

    def introduce(self, child_id: int, parent_id: int) -> None:
        """The runner has come upon a child, before it tells of it."""

    def held_up(self, task_id: int | None, news: str) -> None:
        """What holds up a task, or with None the whole run."""

    def run_ended(self, read_its_report: Callable[[], "Report"]) -> None:
        """Once this returns, an upgrade may replace the code, and the ledger's format."""

    def tick(self) -> None:
        """The runner has looked at the ledger again."""
