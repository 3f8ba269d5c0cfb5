"""What a kind of node says about itself. A kind overrides only what differs from this."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from os_sdlc.model import ERROR, Map, Node, Outcome, Worker

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults
    from os_sdlc.workflow.kinds.job import Job


class Kind:
    name: str  # as it is stored, and the key that makes a node this kind
    worker: Worker | None  # None if its branches do the work

    # How it is written.

    keys: tuple[str, ...]  # apart from those of routing
    is_default = False  # whether this is the kind of a node that has no other kind's key
    may_be_branch = False
    verdicts: tuple[str, ...] = ()  # all that it gives but `error`; if empty, its edges name them
    text_is_script = False  # if so, the text is checked as a shell script

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        """Add what the kind's own keys say, and report their mistakes to `fields`."""
        return node

    def text_key(self, fields: "Fields") -> str:
        """The key that gave the node its text."""
        return self.name

    def branches(self, node: Node, fields: "Fields") -> Iterable[tuple[str, "Fields"]]:
        """The full name of each node that is written inside this one, and its fields."""
        return ()

    # What it does.

    needs_worktree = False  # if so, a map that has such a node implies `--worktree`
    makes_worktree = False  # if so, its directory need not be there when it starts
    only_runs_script = False  # if so, it takes its place in line for a slot when it is claimed

    def work(self, map: Map, node: Node) -> list[Node]:
        """The nodes that get a dispatch when routing reaches this one."""
        return [node]

    def join(self, verdicts: Sequence[str | None]) -> str:
        """The node's verdict, from those of its work. None stands for work that never ended."""
        return verdicts[0] or ERROR

    def carry_out(self, job: "Job") -> Outcome:
        """Do the work of a dispatch whose worker is a command. No transaction is open.

        A `Problem` that it raises fails the dispatch, as a `command_error`.
        """
        return job.run_script(job.node.text)

    # How it is drawn.

    label: str  # who or what does the work
    sign = ""  # in a terminal, the text is shown after this; without one, it is not shown
    shape = ("[[", "]]", "shape=box")  # Mermaid's brackets, and Graphviz's attributes

    def caption(self, node: Node) -> str:
        return self.label
