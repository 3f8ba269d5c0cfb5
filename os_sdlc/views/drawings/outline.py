"""What every drawing of a map shows: its nodes in reading order, their captions, and all edges."""

from typing import NamedTuple

from os_sdlc.model import COMPLETE, ERROR, FAILED, Json, Map, Node
from os_sdlc.workflow.kinds import kind_of, work_at


class Edge(NamedTuple):
    source: str
    verdict: str
    target: str
    error: bool  # it is the node's error edge, or falls back on it
    implicit: bool  # routing takes it, though the map doesn't write it

    @property
    def label(self) -> str:
        return f"{self.verdict} (implicit)" if self.implicit else self.verdict


def edges_from(node: Node) -> list[Edge]:
    """An edge for every verdict that the node can give, with the error edges last."""
    given = kind_of(node).verdicts or node.verdicts
    edges = []
    for verdict in (*given, ERROR):
        implicit = verdict not in node.edges
        target = node.target(verdict)
        edges.append(Edge(node.name, verdict, target, implicit or verdict == ERROR, implicit))
    return sorted(edges, key=lambda edge: edge.error)


def edges_of(map: Map) -> list[Edge]:
    return [edge for node in map.stops for edge in edges_from(node)]


def reading_order(map: Map) -> list[str]:
    """The nodes and the ends, depth first from the start, so that the usual path runs straight."""
    seen: dict[str, None] = {}
    # A resumed task's preparation may lead past the first nodes.
    waiting = [*(node.name for node in reversed(map.stops)), map.start]
    while waiting:
        name = waiting.pop()
        if name not in seen:
            seen[name] = None
            if name not in (COMPLETE, FAILED):
                waiting += [edge.target for edge in reversed(edges_from(map.nodes[name]))]
    return sorted(seen, key=lambda name: name == FAILED)


def branches_of(map: Map, node: Node) -> list[Node]:
    return [each for each in work_at(map, node.name) if each.parent == node.name]


def short_name(node: Node) -> str:
    return node.name.removeprefix(f"{node.parent}.") if node.parent else node.name


def worker(node: Node) -> str:
    """Who or what does the node's work."""
    return kind_of(node).caption(node)


def deadline(node: Node) -> str | None:
    """None if its branches do the work: each of them has its own."""
    if not kind_of(node).worker:
        return None
    return f"deadline {node.deadline_minutes:g} min" if node.deadline_minutes else "no deadline"


def caption(node: Node) -> list[str]:
    return list(filter(None, (short_name(node), worker(node), deadline(node))))


def as_json(map: Map) -> Json:
    return {**map.as_json(), "edges": [edge._asdict() for edge in edges_of(map)]}
