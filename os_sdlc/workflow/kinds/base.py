"""What a kind of node says about itself, and what it can use while it carries out a dispatch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, TypeVar

from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import ERROR, Dispatch, Map, Node, Outcome, Source, Task, Worker

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults, Report
    from os_sdlc.model.starting import Entry
T = TypeVar("T")


class Job(Protocol):
    ledger: Ledger
    task: Task  # as it was claimed; a kind that changes its place sets this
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


class Kind:
    name: str  # as it is stored, and the key that makes a node this kind
    worker: Worker | None  # None if its branches do the work

    # How it is written.

    keys: tuple[str, ...]  # apart from those of routing
    is_default = False  # whether this is the kind of a node that has no other kind's key
    may_be_branch = False
    verdicts: tuple[str, ...] = ()  # all that it gives but `error`; if empty, its edges name them
    text_is_script = False  # if so, the text is checked as a shell script
    text_is_check = False  # if so, that script runs in bash, and may hide no failure

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        """Add what the kind's own keys say, and report their mistakes to `fields`."""
        return node

    def runs_a_check(self, node: Node, vars: dict[str, str]) -> bool:
        """Whether this node's text is a check, with these vars in place."""
        return self.text_is_check

    def text_key(self, fields: Fields) -> str:
        """The key that gave the node its text."""
        return self.name

    def branches(self, node: Node, fields: Fields) -> Iterable[tuple[str, Fields]]:
        """The full name of each node that is written inside this one, and its fields."""
        return ()

    def settings(self, fields: Fields) -> Fields | None:
        """If its text names a map for its children to follow: the vars that it sets there."""
        return None

    def check(self, node: Node, map: Map, report: Report) -> None:
        """Report the mistakes that show only in the whole map."""
        return

    # What it does.

    lands = False  # if so, `pass` means that the task's work is on its base
    makes_worktree = False  # if so, its directory need not be there when it starts
    only_runs_script = False  # if so, it takes its place in line for a slot when it is claimed
    # If so, it only looks at something, so it holds no job, and outlives whoever does the looking.
    only_waits = False

    def needs_slot(self, node: Node) -> bool:
        return True

    def last_seen(self, dispatch: Dispatch) -> str | None:
        """The handoff of a dispatch that only waited, and ran out of time."""
        return None

    def needs_worktree(self, node: Node, map: Map) -> bool:
        """If so, the map implies `--worktree`."""
        return self.lands

    def work(self, map: Map, node: Node) -> list[Node]:
        """The nodes that get a dispatch when routing reaches this one."""
        return [node]

    def join(self, verdicts: Sequence[str | None]) -> str:
        """The node's verdict, from those of its work. None stands for work that never ended."""
        return verdicts[0] or ERROR

    def carry_out(self, job: Job) -> Outcome | None:
        """Do the work of a dispatch whose worker is a command. No transaction is open.

        A `Problem` that it raises fails the dispatch, as a `command_error`. A kind that only
        waits returns None if it was stopped, which leaves the dispatch for another to take up.
        """
        return job.run_script(job.node.text)

    def source(self, node: Node) -> str | None:
        """The node whose handoff lists the tasks of this one's children."""
        return None

    asks_of_source = ""  # what that node's brief says about the list

    def tasks_in(self, handoff: str) -> list[Entry] | None:
        """None if the handoff has no list. It raises a `Problem` if the list is bad."""
        return None

    def gives_worktrees(self, node: Node) -> bool:
        """Whether each of its children has a worktree, and lands on its parent's branch."""
        return False

    # How it is simulated.

    def rehearsed(self, node: Node) -> Node:
        """The node without what needs a repository before its verdict is known."""
        return node

    def list_of(self, task: str) -> str:
        """What its source would hand off, to list just this task."""
        return ""

    # How it is drawn.

    label: str  # who or what does the work
    sign = ""  # in a terminal, the text is shown after this; without one, it is not shown
    shape = ("[[", "]]", "shape=box")  # Mermaid's brackets, and Graphviz's attributes

    def caption(self, node: Node) -> str:
        return self.label

    def details(self, node: Node, map: Map) -> list[tuple[str, str]]:
        """The lines below it in a terminal, each after a sign."""
        return [(self.sign, node.text)] if self.sign else []
