"""What a kind of node can use while it carries out a command's dispatch."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Protocol, TypeVar

from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Implementation, Map, Node, Outcome, Source

T = TypeVar("T")


class Job(Protocol):
    ledger: Ledger
    implementation: Implementation  # as it was claimed; a kind that changes its place sets this
    dispatch: Dispatch
    map: Map
    node: Node
    source: Source  # who set it going

    @property
    def locks(self) -> list[int]:
        """The dispatch counts as alive while any process holds these descriptors."""

    @property
    def exit_status(self) -> int | None:
        """That of the latest script, if it ran to its end."""

    def run_script(
        self,
        script: str,
        *,
        makes_byproducts: bool = False,
        locks: Sequence[int] = (),
        heading: str = "",
    ) -> Outcome:
        """Wait for a slot, run the script in the task's directory, and say how it ended.

        It may be called many times, or never. A slot is held only while a script runs. `locks` are
        held until the script is dead, even if we die first. With a `heading`, the log is not begun
        anew, but goes on under that line.
        """

    def rest(self, seconds: float, since: float) -> None:
        """Return once that long has passed since this `time.time()`, or the job should stop."""

    def store(self, write: Callable[[Transaction, datetime], T]) -> T:
        """Write to the ledger, waiting out a restart or a full disk."""

    def queued(self, what_comes: str) -> AbstractContextManager[None]:
        """While the block waits, the dispatch is `queued`, and its deadline is not charged."""

    def should_stop(self) -> bool:
        """Whether the job was interrupted, or its dispatch has ended. Cheap to ask."""

    def say(self, news: str) -> None:
        """Tell whoever is watching."""


def add_to_log(job: Job, lines: Iterable[str]) -> None:
    """Do this after the last script, since each begins the log anew."""
    with suppress(OSError):
        job.ledger.location.subfolder("logs")
        with open(str(job.dispatch.log_path), "ab") as log:
            log.writelines(os.fsencode(f"os-sdlc: {line}\n") for line in lines)
