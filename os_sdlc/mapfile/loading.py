"""Loading a map: every problem is reported at once, or the map is ready to freeze."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from os_sdlc.errors import instead_of
from os_sdlc.mapfile import document
from os_sdlc.mapfile.expansion import Expansion
from os_sdlc.mapfile.fields import Fields
from os_sdlc.mapfile.mistakes import Mistakes
from os_sdlc.mapfile.nesting import MAX_NODES, Nesting
from os_sdlc.mapfile.nodes import DEFAULT_KEYS, Defaults, Placed, Vocabulary, read_node
from os_sdlc.mapfile.paths import check_paths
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
    values = {name: declared.text(name) or "" for name in declared.entries}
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
    return Template(map, values, path, texts, submaps).checked(mistakes)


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
