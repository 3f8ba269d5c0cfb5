"""The verdicts that a simulation's nodes are to give."""

from collections import deque
from collections.abc import Mapping, Sequence

from os_sdlc.errors import Problem, instead_of
from os_sdlc.model import ERROR, Map, Node
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds import kind_of


def nodes_by_name(map: Map) -> dict[str, Node]:
    """A node of a sub-map is named after the node that uses it, as in `build/check`."""
    nodes = dict(map.nodes)
    for user, inner in map.submaps.items():
        for name, node in nodes_by_name(inner).items():
            nodes.setdefault(f"{user}/{name}", node)
    return nodes


def verdicts_of(node: Node) -> list[str]:
    """All that it can give. A command can fail, whether or not that has an edge."""
    return list(dict.fromkeys([*node.verdicts, *kind_of(node).verdicts, ERROR]))


class Script:
    def __init__(self, map: Map, listed: Mapping[str, Sequence[str]]) -> None:
        nodes = nodes_by_name(map)
        self._left: dict[str, deque[str]] = {}
        for name, given in listed.items():
            if name not in nodes:
                inside = [each for each in nodes if each.endswith((f"/{name}", f".{name}"))]
                message = f"the map '{map.name}' has no node '{one_line(name, 60)}'"
                remedy = f"use {' or '.join(inside[:12]) or instead_of(name, nodes)}"
                raise Problem("unknown_node", message, remedy)
            self._left[name] = deque(_declared(name, nodes[name], each) for each in given or [""])

    def take(self, name: str) -> str | None:
        """The node's next verdict, if it has one left."""
        return left.popleft() if (left := self._left.get(name)) else None

    def unused(self) -> dict[str, list[str]]:
        return {name: list(left) for name, left in self._left.items() if left}


def _declared(name: str, node: Node, given: str) -> str:
    known = verdicts_of(node)
    if (verdict := given.strip().lower()) in known:
        return verdict
    message = f"'{one_line(given, 60)}' is not a verdict of {name} ({', '.join(known)})"
    raise Problem("unknown_verdict", message, f"use {instead_of(given, known)}")
