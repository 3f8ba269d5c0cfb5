"""Loading a map: every problem is reported at once, or the map is ready to freeze."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from os_sdlc.errors import instead_of, nearest
from os_sdlc.mapfile import document
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.mapfile.expansion import Expansion
from os_sdlc.mapfile.fields import Fields
from os_sdlc.mapfile.nesting import BUNDLED, MAX_NODES, Nesting
from os_sdlc.mapfile.nodes import DEFAULT_KEYS, Defaults, Placed, Vocabulary, read_node
from os_sdlc.mapfile.template import Template
from os_sdlc.model import COMPLETE, FAILED, Map, Node
from os_sdlc.system.inputs import read_bytes

VERSION = 1
MAP_KEYS = ("version", "name", "description", "start", "vars", "prepare", "defaults", "nodes")


def load(path: str, vocabulary: Vocabulary) -> Template:
    return Nesting(partial(_read, vocabulary), vocabulary.map_folders).load(path)


def _read(vocabulary: Vocabulary, path: str, nesting: Nesting) -> Template:
    mistakes = Mistakes(path)
    root = document.parse(read_bytes(path, document.MAX_BYTES, "map"), mistakes)
    top = Fields(root, "the map", mistakes)
    if (version := top.count("version") or VERSION) > VERSION:
        message = f"the map has version {version}, and this release reads up to {VERSION}"
        mistakes.stop(top.line_of("version"), message, "upgrade os-sdlc")
    top.allow(MAP_KEYS)
    declared = top.mapping("vars", "vars")
    values = _vars(declared, path, vocabulary.vars)
    name, description = top.word("name") or Path(path).stem, top.word("description") or ""

    placed = _by_name(Expansion(path, values).measured(_nodes(top, vocabulary)), mistakes)
    stops = {name: each for name, each in placed.items() if not each.node.parent}
    if not stops:
        remedy = "add `nodes:`, or begin with a bundled map: os-sdlc init"
        mistakes.stop(top.line_of("nodes"), "the map has no nodes", remedy)
    start = top.word("start") or next(iter(stops))
    if start not in stops:
        top.report("start", f"start is unknown node '{start}'", f"use {instead_of(start, stops)}")
        start = next(iter(stops))
    check_paths(stops, start, mistakes)
    submaps = nesting.submaps(placed.values(), mistakes)
    nodes = {name: each.node for name, each in placed.items()}
    map = Map(name, description, start, nodes, top.word("prepare"), source=os.path.abspath(path))
    map = map._replace(submaps={name: each.map for name, each in submaps.items()})
    kinds = {kind.name: kind for kind in vocabulary.kinds}
    for each in placed.values():
        kinds[each.node.kind].check(each.node, map, partial(_report, each, mistakes))
    texts = [*placed.values(), *_prepare(top)]
    return Template(map, values, path, texts, submaps, declared.line_of("check")).checked(mistakes)


def _vars(declared: Fields, path: str, settings: Mapping[str, str]) -> dict[str, str]:
    """A bundled map's values give way to the settings. A person's own map means what it says."""
    is_bundled = os.path.realpath(os.path.dirname(path)) == os.path.realpath(BUNDLED)
    declared.refuse_cut_values()
    values = {name: declared.text(name) or "" for name in declared.entries}
    return {
        name: settings.get(name, value) if is_bundled or not value.strip() else value
        for name, value in values.items()
    }


def _report(placed: Placed, mistakes: Mistakes, key: str, message: str, remedy: str) -> None:
    mistakes.add(placed.line_of(key), message, remedy)


def _prepare(top: Fields) -> Iterator[Placed]:
    """The top-level command, in the shape of a node, to be checked as their scripts are."""
    if command := top.word("prepare"):
        script = Node("prepare", "", {}, command)
        yield Placed(script, top.line_of("prepare"), {}, {}, "prepare", True)


def _nodes(top: Fields, vocabulary: Vocabulary) -> Iterator[Placed]:
    written_defaults = top.mapping("defaults", "defaults")
    written_defaults.allow(DEFAULT_KEYS)
    defaults = Defaults().under(written_defaults, vocabulary)
    written = top.mapping("nodes", "nodes")
    for key in written.entries:
        name = key.strip()
        if name in (COMPLETE, FAILED, ""):
            message = f"a node can't be named '{name}'"
            written.report(key, message, "rename it: edges to complete and failed need no node")
            continue
        yield from read_node(name, written.mapping(key, f"node '{name}'"), defaults, vocabulary)


def _by_name(nodes: Iterable[Placed], mistakes: Mistakes) -> dict[str, Placed]:
    placed: dict[str, Placed] = {}
    for each in nodes:
        if placed.setdefault(each.node.name, each) is not each:
            mistakes.add(each.line, f"two nodes are named '{each.node.name}'", "rename one")
        if len(placed) > MAX_NODES:
            message = f"the map is over the limit of {MAX_NODES:,} nodes"
            mistakes.stop(each.line, message, "split it into smaller maps")
    return placed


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
