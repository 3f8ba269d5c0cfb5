"""What the web page shows beyond the Client's replies: a task's map, its routes and its logs."""

from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.ledger import events, implementations, maps
from os_sdlc.model import Map
from os_sdlc.system.logs import tail_of
from os_sdlc.views.drawings import outline
from os_sdlc.views.drawings.outline import Edge as Edge


class DrawnNode(NamedTuple):
    """A node with its captions. An end, `complete` or `failed`, has no `worker`."""

    name: str
    short_name: str
    caption: str
    branches: list["DrawnNode"]
    worker: str | None = None
    deadline_minutes: float | None = None


class Journey(NamedTuple):
    """The map that an implementation was started with, and where on it the work has gone."""

    nodes: list[DrawnNode]  # in reading order
    edges: list[Edge]
    routes: list[events.Route]


def journey(context: Context, implementation_id: int) -> Journey:
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        map = maps.of(tx, implementations.get(tx, implementation_id))
        routes = events.routes(tx, implementation_id)
    nodes = [_drawn(map, name) for name in outline.reading_order(map)]
    return Journey(nodes, outline.edges_of(map), routes)


def _drawn(map: Map, name: str) -> DrawnNode:
    if not (node := map.nodes.get(name)):
        return DrawnNode(name, name, name, [])
    branches = [_drawn(map, each.name) for each in outline.branches_of(map, node)]
    caption = ", ".join(outline.caption(node))
    minutes = None if branches else node.deadline_minutes
    return DrawnNode(
        name, outline.short_name(node), caption, branches, outline.worker(node), minutes
    )


def log_tail(context: Context, machine: str, path: str | None, size: int) -> str:
    """Empty for another machine's log: here, its path may name some other file."""
    return tail_of(path, size) if path and machine == context.location.machine else ""
