"""A map, in the languages of Mermaid and Graphviz.

Nodes get made-up ids, and the map's own words appear only in labels, escaped.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from os_sdlc.model import COMPLETE, FAILED, Map
from os_sdlc.text import one_line
from os_sdlc.views.drawings import outline
from os_sdlc.workflow.kinds import kind_of

_RED = "#cf222e"
# Mermaid's brackets, and Graphviz's attributes, as in a kind's `shape`.
_JOIN = ("[\\", "/]", "shape=invtrapezium")
_START = ("((", "))", "shape=circle")
_END = ("([", "])", "shape=oval, peripheries=2")
# Mermaid reads HTML, Markdown, icons and maths in a label, and `direction TB` anywhere in a line.
_MERMAID_SYNTAX = r"(?<![^\W_])[._-]|[._-](?![^\W_])|[^\w ,.-]|(?<=direction) "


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
    for name in outline.reading_order(map):
        if name not in map.nodes:
            groups.append([_Shape(ids[name], _END, [name])])
            continue
        node, way_out = map.nodes[name], ids[name]
        branches = outline.branches_of(map, node)
        group = [
            _Shape(ids[each.name], kind_of(each).shape, outline.caption(each))
            for each in (node, *branches)
        ]
        if branches:
            way_out += "_join"
            group.append(_Shape(way_out, _JOIN, ["wait for all"]))
        for branch in branches:
            arrows += [_Arrow(ids[name], ids[branch.name]), _Arrow(ids[branch.name], way_out)]
        for edge in outline.edges_from(node):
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
