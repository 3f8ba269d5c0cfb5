"""Putting the node that prepares a worktree into a map, and telling it from the map's own."""

from os_sdlc.model import PASS, Map, Node
from os_sdlc.workflow.kinds.prepare import Prepare

_MINUTES = 20  # for a map whose only nodes are questions


def is_preparation(kind: str) -> bool:
    """Whether a node or a dispatch of this kind prepares a worktree."""
    return kind == Prepare.name


def with_preparation(map: Map, then: str | None = None) -> Map:
    """The map, begun by preparing, which leads on to `then` or to where the map began before."""
    nodes = {name: node for name, node in map.nodes.items() if not is_preparation(node.kind)}
    then = then or (map.start if map.start in nodes else map.nodes[map.start].edges[PASS])
    name = Prepare.name
    while name in nodes:
        name += "_worktree"
    minutes = max(filter(None, (each.deadline_minutes for each in nodes.values())), default=None)
    node = Node(name, Prepare.name, {PASS: then}, map.prepare or "", minutes or _MINUTES)
    return map._replace(start=name, nodes={name: node, **nodes})
