"""Drawing a map: for a terminal, and in the languages of Mermaid and Graphviz.

Nodes get made-up ids, and the map's own words appear only in labels, escaped.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from os_sdlc.model import COMPLETE, ERROR, FAILED, QUESTION, Json, Map, Node
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds import kind_of, target_of, work_at

_LONGEST_ALIGNED = 24
_KEY = "──▶ a verdict's edge    ╌╌▶ an error edge    ║ branches that run together"

_RED = "#cf222e"
# Mermaid's brackets, and Graphviz's attributes, as in a kind's `shape`.
_JOIN = ("[\\", "/]", "shape=invtrapezium")
_START = ("((", "))", "shape=circle")
_END = ("([", "])", "shape=oval, peripheries=2")
# Mermaid reads HTML, Markdown, icons and maths in a label, and `direction TB` anywhere in a line.
_MERMAID_SYNTAX = r"(?<![^\W_])[._-]|[._-](?![^\W_])|[^\w ,.-]|(?<=direction) "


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
    """An edge for each verdict, with the error edges last. `question` has one only if written."""
    given = dict.fromkeys([*kind_of(node).verdicts, *node.verdicts])
    edges = []
    for verdict in (*given, ERROR):
        implicit = verdict not in node.edges
        target = node.target(verdict)
        edges.append(Edge(node.name, verdict, target, implicit or verdict == ERROR, implicit))
    return sorted(edges, key=lambda edge: edge.error)


def edges_of(map: Map) -> list[Edge]:
    return [edge for node in map.routable_nodes for edge in edges_from(node)]


def reading_order(map: Map) -> list[str]:
    """The nodes and the ends, depth first from the start, so that the usual path runs straight."""
    seen: dict[str, None] = {}
    # A resumed task's preparation may lead past the first nodes.
    waiting = [*(node.name for node in reversed(map.routable_nodes)), map.start]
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


def as_text(map: Map) -> str:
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
    labels = [cell_len(one_line(edge.label)) for edge in edges_of(map)]
    shaft = min(max(labels), _LONGEST_ALIGNED)
    order = reading_order(map)
    places = {name: place for place, name in enumerate(order)}
    for node in (map.nodes[name] for name in order if name in map.nodes):
        yield "", "", ""
        start = ["start"] if node.name == map.start else []
        visits = f"up to {node.max_visits} visits" if node.max_visits > 1 else "one visit"
        yield "● ", "│   ", _heading(node, start, [visits])
        yield from _work(map, node, "│   ")
        for branch in branches_of(map, node):
            yield "║ ○ ", "║     ", _heading(branch, [], [])
            yield from _work(map, branch, "║     ")
        edges = edges_from(node)
        for edge in edges:
            line, label = "╌" if edge.error else "─", one_line(edge.label)
            arrow = line * max(2, shaft - cell_len(label) + 2)
            back = edge.target in map.nodes and places[edge.target] <= places[node.name]
            text = f"{label} {arrow}▶ {one_line(edge.target)}{' (back)' if back else ''}"
            corner, below = ("└", " ") if edge is edges[-1] else ("├", "│")
            yield f"{corner}{line} ", f"{below}  ", text
    yield "", "", ""
    yield "", "", _KEY
    asking = (each for each in map.routable_nodes if kind_of(each).may_ask)
    if stays := [each.name for each in asking if not target_of(map, each, QUESTION)]:
        yield "", "", one_line(f"A question waits for `resume --note` at: {', '.join(stays)}")


def _heading(node: Node, before: list[str], after: list[str]) -> str:
    name, *facts = caption(node)
    return f"{one_line(name)}  ({one_line(', '.join([*before, *facts, *after]))})"


def _work(map: Map, node: Node, margin: str) -> Iterator[tuple[str, str, str]]:
    for sign, text in kind_of(node).details(node, map):
        yield f"{margin}{sign} ", f"{margin}  ", one_line(text, 200)


class _Shape(NamedTuple):
    id: str
    form: tuple[str, str, str]
    lines: list[str]


class _Arrow(NamedTuple):
    tail: str
    head: str
    label: str = ""
    error: bool = False


def _parts(map: Map) -> tuple[list[list[_Shape]], list[_Arrow]]:
    """The shapes of each stop, and the arrows. A node's edges leave after its branches."""
    ids = {name: f"n{n}" for n, name in enumerate((*map.nodes, COMPLETE, FAILED), 1)}
    groups = [[_Shape("n0", _START, ["start"])]]
    arrows = [_Arrow("n0", ids[map.start])]
    for name in reading_order(map):
        if name not in map.nodes:
            groups.append([_Shape(ids[name], _END, [name])])
            continue
        node, way_out = map.nodes[name], ids[name]
        branches = branches_of(map, node)
        group = [
            _Shape(ids[each.name], kind_of(each).shape, caption(each)) for each in (node, *branches)
        ]
        if branches:
            way_out += "_join"
            group.append(_Shape(way_out, _JOIN, ["wait for all"]))
        for branch in branches:
            arrows += [_Arrow(ids[name], ids[branch.name]), _Arrow(ids[branch.name], way_out)]
        for edge in edges_from(node):
            arrows.append(_Arrow(way_out, ids[edge.target], edge.label, edge.error))
        groups.append(group)
    return groups, arrows


def mermaid(map: Map) -> str:
    return "\n  ".join(["flowchart TD", *_mermaid_lines(*_parts(map))])


def _mermaid_lines(groups: list[list[_Shape]], arrows: list[_Arrow]) -> Iterator[str]:
    for group in groups:
        lines = [f"{id}{form[0]}{_for_mermaid(*label)}{form[1]}" for id, form, label in group]
        if len(group) > 1:
            lines = [f'subgraph {group[0].id}_all [" "]', *(f"  {each}" for each in lines), "end"]
        yield from lines
    for tail, head, text, error in arrows:
        yield f"{tail} {'-.->' if error else '-->'}{text and f'|{_for_mermaid(text)}|'} {head}"
    errors = ",".join(str(n) for n, arrow in enumerate(arrows) if arrow.error)
    yield f"linkStyle {errors} stroke:{_RED},color:{_RED}"


def _for_mermaid(*lines: str) -> str:
    escaped = (
        re.sub(_MERMAID_SYNTAX, lambda found: f"#{ord(found[0])};", one_line(line))
        for line in lines
    )
    return f'"{"<br>".join(escaped) or " "}"'


def dot(map: Map) -> str:
    return "\n  ".join([f"digraph {_for_dot(map.name)} {{", *_dot_lines(*_parts(map))]) + "\n}"


def _dot_lines(groups: list[list[_Shape]], arrows: list[_Arrow]) -> Iterator[str]:
    yield "newrank=true"  # or a cluster is ranked on its own, and may come before what leads to it
    yield "nodesep=0.5"
    yield 'node [fontname="Helvetica", fontsize=11]'
    yield 'edge [fontname="Helvetica", fontsize=10]'
    for group in groups:
        lines = [f"{id} [label={_for_dot(*label)}, {form[2]}]" for id, form, label in group]
        if len(group) > 1:
            inside = (f"  {each}" for each in ("color=gray", *lines))
            lines = [f"subgraph cluster_{group[0].id} {{", *inside, "}"]
        yield from lines
    for tail, head, text, error in arrows:
        style = f', style=dashed, color="{_RED}", fontcolor="{_RED}"' if error else ""
        yield f"{tail} -> {head}" + (f" [label={_for_dot(text)}{style}]" if text else "")


def _for_dot(*lines: str) -> str:
    # Graphviz expands \N and &amp; even in a quoted label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(one_line(line).translate(escapes) for line in lines) + '"'
