"""The kinds of node. Each is one module here, and no other source names one.

Every step imports this package, so a kind imports what is slow only where it uses it.
"""

from os_sdlc.model import Dispatch, Map, Node, Worker
from os_sdlc.workflow.kinds import agent, ask, commit, land, parallel, prepare, run, submap, wait
from os_sdlc.workflow.kinds.kind import KINDS as KINDS
from os_sdlc.workflow.kinds.kind import Kind
from os_sdlc.workflow.kinds.prepare import is_preparation as is_preparation
from os_sdlc.workflow.kinds.prepare import with_preparation as with_preparation

# A node that has the keys of two kinds is read as the earlier one.
KINDS.update(
    (kind.name, kind)
    for kind in (
        agent.Agent(),
        run.Run(),
        ask.Ask(),
        parallel.Parallel(),
        land.Land(),
        submap.Submap(),
        wait.Wait(),
        commit.Commit(),
        prepare.Prepare(),
    )
)


def kind_of(node: Node) -> Kind:
    return KINDS[node.kind]


def work_at(map: Map, name: str) -> list[Node]:
    """The nodes that get a dispatch when routing reaches `name`."""
    node = map.nodes[name]
    return kind_of(node).work(map, node)


def is_a_question(map: Map, name: str) -> bool:
    return kind_of(map.nodes[name]).worker == Worker.PERSON


def needs_worktree(map: Map) -> bool:
    return any(kind_of(node).needs_worktree(node, map) for node in map.nodes.values())


def readers_of(map: Map, name: str) -> list[Node]:
    """The nodes that take their children's tasks from this node's handoff."""
    return [node for node in map.nodes.values() if kind_of(node).source(node) == name]


def only_waits(work: Node | Dispatch) -> bool:
    kind = KINDS.get(work.kind)  # a later release may have stored one that we lack
    return bool(kind and kind.only_waits)
