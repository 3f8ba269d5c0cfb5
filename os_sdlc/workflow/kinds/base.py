"""What a kind of node says about itself, and what it can use while it carries out a dispatch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import ERROR, Dispatch, Map, Node, Outcome, Source, Task, Worker
from os_sdlc.text import timestamp

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults, Report
    from os_sdlc.model.starting import Entry
    from os_sdlc.system.git import Checkout
T = TypeVar("T")


RUN_HEADING = "os-sdlc: running "  # it begins each script in the log of a job that runs several
LOOK_HEADING = "os-sdlc: look at "  # with the time, it begins each look in the log of a wait


def heading_of_a_look(began: float) -> str:
    return LOOK_HEADING + timestamp(datetime.fromtimestamp(began, UTC))


class Script(NamedTuple):
    """One that runs in a checkout of the caller's choosing."""

    text: str
    main_checkout: str
    checkout: str
    directory: str
    variables: Mapping[str, str]
    is_check: bool
    title: str  # for the log


class Job(Protocol):
    """Work in a gate: it can be stopped, and its scripts take the machine's slots."""

    ledger: Ledger
    gate_id: int
    source: Source  # who set it going
    logs: list[str]  # those that `new_log` has given

    @property
    def locks(self) -> list[int]:
        """The job counts as alive while any process holds these descriptors."""

    def slot(self, purpose: str) -> AbstractContextManager[None]:
        """Wait for a slot, or until the job should stop, and hold it for the block."""

    def run_in(
        self, script: Script, log: str, locks: Sequence[int] = (), seconds: float | None = None
    ) -> Outcome | None:
        """Run it in the slot that is held, and say how it ended; None if it outran `seconds`.

        Its output goes to `log`, and to the job's own. `locks` are held until the script is dead,
        even if we die first.
        """

    def environment_of(self, script: Script) -> dict[str, str]: ...

    def variables_of(self, task: Task) -> dict[str, str]:
        """Those that tell a script which task it works for."""

    def new_log(self) -> str:
        """A path for `run_in`."""

    def add_to_log(self, text: str, also: str | None = None) -> None: ...

    def store(self, write: Callable[[Transaction, datetime], T]) -> T:
        """Write to the ledger, waiting out a restart or a full disk."""

    def read(self, look: Callable[[Transaction, datetime], T]) -> T:
        """The same, to only read it."""

    def queued(self, what_comes: str) -> AbstractContextManager[None]:
        """While the block waits, its dispatch is `queued`, and its deadline is not charged."""

    def restart_deadline(self) -> None:
        """Call it before each run of a check, since the deadline is meant for one."""

    def should_stop(self) -> bool:
        """Whether the job was interrupted, or its dispatch has ended. Cheap to ask."""

    def say(self, news: str) -> None:
        """Tell whoever is watching."""


class NodeJob(Job, Protocol):
    """The job that carries out a command's dispatch."""

    task: Task  # as it was claimed; a kind that changes its place sets this
    dispatch: Dispatch
    map: Map
    node: Node
    tested: "Checkout"  # what the task's directory held when it was checked

    @property
    def exit_status(self) -> int | None:
        """That of the latest `run_script`, if it ran to its end."""

    def run_script(
        self, script: str, *, makes_byproducts: bool = False, heading: str = ""
    ) -> Outcome:
        """Wait for a slot, run the script in the task's directory, and say how it ended.

        The log is begun anew, unless there is a `heading` for it to go on under.
        """

    def rest(self, seconds: float, since: float) -> None:
        """Return once that long has passed since this `time.time()`, or the job should stop."""

    def await_people(self, only_them: bool) -> None:
        """While only people can move it, its deadline does not run, and `run` need not stay."""


class Kind:
    name: str  # as it is stored, and the key that makes a node this kind
    worker: Worker | None  # None if its branches do the work

    # How it is written.

    keys: tuple[str, ...]  # apart from those of routing
    is_default = False  # whether this is the kind of a node that has no other kind's key
    may_be_branch = False
    verdicts: tuple[str, ...] = ()  # all that it gives but `error`; if empty, its edges name them
    may_ask = False  # if so, it can also give `question`, with or without an edge for that
    text_is_script = False  # if so, the text is checked as a shell script
    text_is_check = False  # if so, that script runs in bash, and may hide no failure

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        """Add what the kind's own keys say, and report their mistakes to `fields`."""
        return node

    def runs_a_check(self, node: Node, vars: dict[str, str]) -> bool:
        """Whether this node's text is a check, with these vars in place."""
        return self.text_is_check

    def mistake_in_text(self, text: str) -> tuple[str, str] | None:
        """A message and a remedy. The text has its vars in place."""
        return None

    def text_key(self, fields: "Fields") -> str:
        """The key that gave the node its text."""
        return self.name

    def branches(self, node: Node, fields: "Fields") -> "Iterable[tuple[str, Fields]]":
        """The full name of each node that is written inside this one, and its fields."""
        return ()

    def settings(self, fields: "Fields") -> "Fields | None":
        """If its text names a map for its children to follow: the vars that it sets there."""
        return None

    def check(self, node: Node, map: Map, report: "Report") -> None:
        """Report the mistakes that show only in the whole map."""
        return

    # What it does.

    lands = False  # if so, `pass` means that the task's work is on its base
    makes_worktree = False  # if so, its directory need not be there when it starts
    only_runs_script = False  # if so, it takes its place in line for a slot when it is claimed
    only_waits = False  # if so, it only looks at something, and outlives whoever does the looking
    holds_no_job = False  # if so, it counts against neither `--jobs` nor `--limit`
    publishes = False  # if so, the task's branch is meant to be pushed as it is
    opens_with_the_point = False  # if so, a handoff that is too long keeps its start, not its end
    checks_before_landing = False  # if so, `run` checks the base at its start

    def reviewed_at(self, node: Node) -> str | None:
        """The remote at which it opens a pull request."""
        return None

    def before_start(self, node: Node, checkout: str) -> None:
        """Raise if it could never work there, so that no agent is paid first."""
        return

    def begins_afresh(self, verdict: str) -> bool:
        """Whether a person's word lies behind the verdict, which starts the visit counts anew."""
        return False

    def awaited(self, node: Node) -> str:
        """For one that only waits: what for, as views say it."""
        return node.text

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

    def carry_out(self, job: NodeJob) -> Outcome | None:
        """Do the work of a dispatch whose worker is a command. No transaction is open.

        A `Problem` that it raises fails the dispatch, as a `command_error`. A kind that only
        waits returns None if it was stopped, which leaves the dispatch for another to take up.
        """
        return job.run_script(job.node.text)

    def source(self, node: Node) -> str | None:
        """The node whose handoff lists the tasks of this one's children."""
        return None

    asks_of_source = ""  # what that node's brief says about the list

    def tasks_in(self, handoff: str) -> "list[Entry] | None":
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
