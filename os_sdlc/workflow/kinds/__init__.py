"""The kinds of node. Each is one module here, loaded on use, and no other source names one."""

from functools import cache

from os_sdlc.importing import load
from os_sdlc.model import Dispatch, Map, Node, Worker
from os_sdlc.workflow.kinds.kind import Kind

# A node that has the keys of two kinds is read as the earlier one.
KINDS = {
    "agent": "os_sdlc.workflow.kinds.agent:Agent",
    "run": "os_sdlc.workflow.kinds.run:Run",
    "ask": "os_sdlc.workflow.kinds.ask:Ask",
    "parallel": "os_sdlc.workflow.kinds.parallel:Parallel",
    "land": "os_sdlc.workflow.kinds.land:Land",
    "map": "os_sdlc.workflow.kinds.submap:Submap",
    "wait": "os_sdlc.workflow.kinds.wait:Wait",
    "commit": "os_sdlc.workflow.kinds.commit:Commit",
    "prepare": "os_sdlc.workflow.kinds.prepare:Prepare",
}


@cache
def kind_named(name: str) -> Kind:
    kind: Kind = load(KINDS[name])()
    return kind


def kind_if_known(name: str) -> Kind | None:
    """A later release may have stored a kind that we lack."""
    return kind_named(name) if name in KINDS else None


def kind_of(node: Node) -> Kind:
    return kind_named(node.kind)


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
    kind = kind_if_known(work.kind)
    return bool(kind and kind.only_waits)
