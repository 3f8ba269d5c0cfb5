"""Checking that a map's edges lead somewhere."""

from os_sdlc.errors import instead_of, nearest
from os_sdlc.mapfile.mistakes import Mistakes
from os_sdlc.mapfile.nodes import Placed
from os_sdlc.model import COMPLETE, FAILED


def check_paths(stops: dict[str, Placed], start: str, mistakes: Mistakes) -> None:
    targets = [*stops, COMPLETE, FAILED]
    leads_to: dict[str, set[str]] = {name: set() for name in targets}
    for name, placed in stops.items():
        for verdict, target in placed.node.edges.items():
            if target not in leads_to:
                _report_target(placed, verdict, targets, mistakes)
            # Go on as if a misspelling were mended, so that it isn't reported again as its effects.
            if meant := target if target in leads_to else nearest(target, targets):
                leads_to[name].add(meant)

    reached, frontier = {start}, [start]
    while frontier:
        new = leads_to[frontier.pop()] - reached
        reached |= new
        frontier += new
    for name, placed in stops.items():
        if name not in reached:
            message = f"node '{name}' can't be reached from '{start}'"
            mistakes.add(placed.line, message, "point an edge at it, or remove it")
    if COMPLETE not in reached:
        message = f"no path leads from '{start}' to complete"
        mistakes.add(stops[start].line, message, "point an edge at complete")


def _report_target(placed: Placed, verdict: str, targets: list[str], mistakes: Mistakes) -> None:
    target = placed.node.edges[verdict]
    remedy = f"point it at {instead_of(target, targets)}"
    if target:
        message = f"edge '{verdict}' leads to unknown node '{target}'"
        remedy += f", or define '{target}'"
    else:
        message = f"edge '{verdict}' leads nowhere"
        remedy += ", with a space after the colon"
    mistakes.add(placed.edge_lines[verdict], message, remedy)
