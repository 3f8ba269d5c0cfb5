"""Where a map's boxes and arrows go.

The boxes form one column, which fits a phone. An edge to the next box runs straight down. Other
edges go round, in lanes: back on the left, forward on the right, and one lane for each target.
"""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from os_sdlc.api.web_page import DrawnNode, Edge, Journey
from os_sdlc.text import one_line

_HALF = 96  # of a box's width; the column's middle is x = 0
_HEAD, _END, _BRANCH, _GAP = 50, 32, 46, 36  # heights
_PORT, _LANE, _BEND, _LETTER, _MARGIN = 17, 10, 7, 6.6, 8
_TITLE_CELLS, _LINE = 18, 16
_LEFT, _RIGHT = -1, 1


class Box(NamedTuple):
    node: DrawnNode
    x: float
    y: float
    width: float
    height: float
    branches: list["Box"]

    @property
    def title(self) -> list[str]:
        return _title(self.node)

    @property
    def baselines(self) -> list[float]:
        """Of each line of its title, and then of its subtitle."""
        head = self.branches[0].y - self.y if self.branches else self.height
        first = self.y + (head - _more_for(self.node)) / 2 - 3
        return [first + _LINE * line for line in range(len(self.title) + 1)]

    @property
    def subtitle(self) -> str:
        minutes = self.node.deadline_minutes
        limit = f" · {minutes:g} min" if minutes else ""
        return _cut(self.node.worker or "", 27 - len(limit)) + limit


class Arrow(NamedTuple):
    edge: Edge
    path: str
    label: str
    x: float  # of the label
    y: float
    anchor: str


class Picture(NamedTuple):
    left: float
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


class _Side:
    """The edges that go round on one side of the column."""

    def __init__(self, sign: int, edges: list[Edge], places: dict[str, int]) -> None:
        self.sign = sign
        self.edges = edges
        self.lanes = _lanes(edges, places)
        self.first_lane = (
            _HALF + 20 + _LETTER * max((cell_len(_label(e)) for e in edges), default=0)
        )
        self.reach = self.first_lane + _LANE * max(self.lanes.values(), default=0)
        # Where edges meet each box, from the top, in an order in which they don't cross.
        self.ports: dict[str, list[Edge | None]] = defaultdict(list)  # None is the way in
        for edge in sorted(edges, key=lambda edge: self.lanes[edge.target]):
            self.ports[edge.source].append(edge)
        for target in self.lanes:
            self.ports[target].append(None)
        if sign == _RIGHT:
            for ports in self.ports.values():
                ports.reverse()

    def _y(self, box: Box, port: Edge | None) -> float:
        ports = self.ports[box.node.name]
        return box.y + box.height / 2 + _PORT * (ports.index(port) - (len(ports) - 1) / 2)

    def arrow(self, edge: Edge, source: Box, target: Box) -> Arrow:
        sign, out, into = self.sign, self._y(source, edge), self._y(target, None)
        lane = sign * (self.first_lane + _LANE * self.lanes[edge.target])
        before, bend = lane - sign * _BEND, _BEND if into > out else -_BEND
        path = (
            f"M{sign * source.width / 2:g} {out:g}H{before:g}Q{lane:g} {out:g} {lane:g} "
            f"{out + bend:g}V{into - bend:g}Q{lane:g} {into:g} {before:g} {into:g}"
            f"H{sign * (target.width / 2 + 2):g}"
        )
        anchor = "start" if sign == _RIGHT else "end"
        return Arrow(edge, path, _label(edge), sign * (_HALF + 9), out - 4, anchor)


def lay_out(journey: Journey) -> Picture:
    places = {node.name: place for place, node in enumerate(journey.nodes)}
    straight: dict[str, Edge] = {}
    around: dict[int, list[Edge]] = {_LEFT: [], _RIGHT: []}
    for edge in journey.edges:
        step = places[edge.target] - places[edge.source]
        if step != 1 or straight.setdefault(edge.source, edge) is not edge:
            around[_RIGHT if step > 0 else _LEFT].append(edge)
    left, right = (_Side(sign, edges, places) for sign, edges in around.items())

    boxes: dict[str, Box] = {}
    y: float = _MARGIN
    for node in journey.nodes:
        ports = max(len(side.ports[node.name]) for side in (left, right))
        boxes[node.name] = _box(node, y, ports)
        y += boxes[node.name].height + _GAP
    arrows = [_down(edge, boxes[edge.target]) for edge in straight.values()]
    for side in (left, right):
        arrows += [side.arrow(edge, boxes[edge.source], boxes[edge.target]) for edge in side.edges]
    width = left.reach + right.reach + 2 * _MARGIN
    return Picture(-left.reach - _MARGIN, width, y - _GAP + _MARGIN, [*boxes.values()], arrows)


def _box(node: DrawnNode, y: float, ports: int) -> Box:
    if not node.worker:
        return Box(node, -_HALF / 1.6, y, _HALF / 0.8, _END, [])
    height, branches = _HEAD + _more_for(node), []
    for each in node.branches:
        own = _BRANCH + _more_for(each)
        branches.append(Box(each, 6 - _HALF, y + height, 2 * _HALF - 12, own, []))
        height += own + 6
    return Box(node, -_HALF, y, 2 * _HALF, max(height, _PORT * ports + 12), branches)


def _title(node: DrawnNode) -> list[str]:
    return chop_cells(_cut(node.short_name, 3 * _TITLE_CELLS), _TITLE_CELLS)


def _more_for(node: DrawnNode) -> float:
    """The height that a long name adds."""
    return _LINE * (len(_title(node)) - 1)


def _down(edge: Edge, target: Box) -> Arrow:
    path = f"M0 {target.y - _GAP:g}V{target.y - 2:g}"
    return Arrow(edge, path, _label(edge), 9, target.y - _GAP / 2 + 2, "start")


def _lanes(edges: list[Edge], places: dict[str, int]) -> dict[str, int]:
    """Each target's lane. Short edges get the inner ones; edges that don't overlap share one."""
    touched: dict[str, list[int]] = defaultdict(list)
    for edge in edges:
        touched[edge.target] += [places[edge.source], places[edge.target]]
    spans = {target: range(min(own), max(own) + 1) for target, own in touched.items()}
    used: dict[int, set[int]] = defaultdict(set)
    lanes = {}
    for target in sorted(spans, key=lambda target: len(spans[target])):
        lanes[target] = next(lane for lane in count() if used[lane].isdisjoint(spans[target]))
        used[lanes[target]].update(spans[target])
    return lanes


def _label(edge: Edge) -> str:
    return _cut(edge.verdict, 14)


def _cut(text: str, cells: int) -> str:
    """In the middle, since names that are alike often differ only at their ends."""
    if cell_len(line := one_line(text)) <= cells:
        return line
    end = set_cell_size(line[::-1], cells // 2)[::-1]
    return f"{set_cell_size(line, (cells - 1) // 2).rstrip()}…{end.lstrip()}"
