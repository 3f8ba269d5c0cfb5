"""A map, drawn for a terminal."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from os_sdlc.model import Map, Node
from os_sdlc.text import one_line
from os_sdlc.views.drawings import outline
from os_sdlc.workflow.kinds import kind_of

_LONGEST_ALIGNED = 24
_KEY = "──▶ a verdict's edge    ╌╌▶ an error edge    ║ branches that run together"


def draw(map: Map) -> str:
    console = Console()
    width = min(max(console.width, 40), 100)
    lines = []
    for first, later, text in _paragraphs(map):
        wrapped = Text(text).wrap(console, width - max(len(first), len(later)))
        lines += [(later if n else first) + line.plain for n, line in enumerate(wrapped)]
    return "\n".join(line.rstrip() for line in lines)


def _paragraphs(map: Map) -> Iterator[tuple[str, str, str]]:
    """Each text, after the margins of its first and its later lines."""
    yield "", "", one_line(": ".join(filter(None, (map.name, map.description))), 600)
    labels = [cell_len(one_line(edge.label)) for edge in outline.edges_of(map)]
    shaft = min(max(labels), _LONGEST_ALIGNED)
    order = outline.reading_order(map)
    places = {name: place for place, name in enumerate(order)}
    for node in (map.nodes[name] for name in order if name in map.nodes):
        yield "", "", ""
        start = ["start"] if node.name == map.start else []
        visits = f"up to {node.max_visits} visits" if node.max_visits > 1 else "one visit"
        yield "● ", "│   ", _heading(node, start, [visits])
        yield from _work(map, node, "│   ")
        for branch in outline.branches_of(map, node):
            yield "║ ○ ", "║     ", _heading(branch, [], [])
            yield from _work(map, branch, "║     ")
        edges = outline.edges_from(node)
        for edge in edges:
            line, label = "╌" if edge.error else "─", one_line(edge.label)
            arrow = line * max(2, shaft - cell_len(label) + 2)
            back = edge.target in map.nodes and places[edge.target] <= places[node.name]
            text = f"{label} {arrow}▶ {one_line(edge.target)}{' (back)' if back else ''}"
            corner, below = ("└", " ") if edge is edges[-1] else ("├", "│")
            yield f"{corner}{line} ", f"{below}  ", text
    yield "", "", ""
    yield "", "", _KEY


def _heading(node: Node, before: list[str], after: list[str]) -> str:
    name, *facts = outline.caption(node)
    return f"{one_line(name)}  ({one_line(', '.join([*before, *facts, *after]))})"


def _work(map: Map, node: Node, margin: str) -> Iterator[tuple[str, str, str]]:
    for sign, text in kind_of(node).details(node, map):
        yield f"{margin}{sign} ", f"{margin}  ", one_line(text, 200)
