"""Loading a map: every problem is reported at once, or the map is ready to freeze."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem, instead_of
from os_sdlc.mapfile import document, library
from os_sdlc.mapfile.expansion import filled, measured, replaced
from os_sdlc.mapfile.fields import Fields
from os_sdlc.mapfile.mistakes import MapWarning, Mistakes
from os_sdlc.mapfile.nodes import DEFAULT_KEYS, Defaults, Placed, Vocabulary, read_node
from os_sdlc.mapfile.paths import check_paths
from os_sdlc.mapfile.text_checks import TextChecker
from os_sdlc.model import COMPLETE, FAILED, Map, Node
from os_sdlc.system.inputs import read_bytes
from os_sdlc.text import quoted

VERSION = 1
MAX_NODES = 1000
MAX_DEPTH = 5
MAP_KEYS = ("version", "name", "description", "start", "vars", "prepare", "defaults", "nodes")


@dataclass(frozen=True)
class Template:
    """A checked map whose `${vars}` are not yet replaced."""

    map: Map
    vars: dict[str, str]
    warnings: list[MapWarning] = field(compare=False)
    _path: str = field(compare=False)
    _placed: list[Placed] = field(compare=False)
    _submaps: dict[str, "_Submap"] = field(compare=False)

    def with_vars(self, settings: Mapping[str, str]) -> "Template":
        """The same map with these values, checked again: a value can add or mend a mistake."""
        for name in settings.keys() - self.vars.keys():
            remedy = f"set {instead_of(name, self.vars)}" if self.vars else "leave out --set"
            raise Problem("unknown_var", f"the map '{self.map.name}' has no var '{name}'", remedy)
        if not settings:
            return self
        values, mistakes = {**self.vars, **settings}, Mistakes(self._path)
        _check_texts(list(measured(self._path, self._placed, values)), values, mistakes)
        mistakes.raise_any()
        return replace(self, vars=values, warnings=sorted(mistakes.warnings))

    def fill(self, settings: Mapping[str, str]) -> Map:
        values = self.with_vars(settings).vars
        if empty := [name for name, value in values.items() if not value.strip()]:
            message = f"the map '{self.map.name}' needs a value for {', '.join(empty)}"
            flags = " ".join(f"--set {quoted(name)}=VALUE" for name in empty)
            raise Problem("missing_var", message, f"add {flags}")
        nodes = {name: filled(node, values) for name, node in self.map.nodes.items()}
        prepare = self.map.prepare and filled(_script(self.map.prepare), values).text
        submaps = {
            name: each.template.fill(each.settings(values)) for name, each in self._submaps.items()
        }
        return self.map._replace(nodes=nodes, prepare=prepare, vars=values, submaps=submaps)

    def loaded_by(self, source: str) -> "Template":
        return replace(self, map=self.map._replace(source=source))


class _Submap(NamedTuple):
    template: Template
    written: Mapping[str, str]  # the vars that the outer map sets, which may name its own

    def settings(self, outer: Mapping[str, str]) -> dict[str, str]:
        return {name: replaced(value, outer) for name, value in self.written.items()}


def load(path: str, vocabulary: Vocabulary, within: Sequence[str] = ()) -> Template:
    """`within` holds the maps that it is inside, the outermost first."""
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

    placed = _by_name(measured(path, _nodes(top, vocabulary), values), mistakes)
    stops = {name: each for name, each in placed.items() if not each.node.parent}
    if not stops:
        remedy = "add `nodes:`, or begin with a bundled map: os-sdlc init"
        mistakes.stop(top.line_of("nodes"), "the map has no nodes", remedy)
    start = top.word("start") or next(iter(stops))
    if start not in stops:
        top.report("start", f"start is unknown node '{start}'", f"use {instead_of(start, stops)}")
        start = next(iter(stops))
    check_paths(stops, start, mistakes)
    texts = [*placed.values(), *measured(path, _prepare(top), values)]
    _check_texts(texts, values, mistakes)
    submaps = _submaps(placed.values(), vocabulary, [*within, os.path.realpath(path)], mistakes)
    nodes = {name: each.node for name, each in placed.items()}
    map = Map(name, description, start, nodes, top.word("prepare"), source=os.path.abspath(path))
    map = map._replace(submaps={name: each.template.map for name, each in submaps.items()})
    kinds = {kind.name: kind for kind in vocabulary.kinds}
    for each in placed.values():
        kinds[each.node.kind].check(each.node, map, partial(_report, each, mistakes))
    mistakes.raise_any()
    return Template(map, values, sorted(mistakes.warnings), path, texts, submaps)


def _report(placed: Placed, mistakes: Mistakes, key: str, message: str, remedy: str) -> None:
    mistakes.add(placed.line_of(key), message, remedy)


def _submaps(
    placed: Iterable[Placed], vocabulary: Vocabulary, within: Sequence[str], mistakes: Mistakes
) -> dict[str, _Submap]:
    kinds, found = {kind.name: kind for kind in vocabulary.kinds}, {}
    for each in placed:
        wanted, settings = kinds[each.node.kind].submap(each.node) or ("", {})
        if not wanted:
            continue
        beside = os.path.join(os.path.dirname(mistakes.path), wanted)
        path = library.find(wanted, vocabulary.map_folders, beside)
        if os.path.realpath(path) in within or len(within) >= MAX_DEPTH:
            mistakes.add(each.line, f"the map '{wanted}' is inside itself, or too deep", "flatten")
        else:
            found[each.node.name] = _Submap(load(path, vocabulary, within), settings)
    return found


def _prepare(top: Fields) -> Iterator[Placed]:
    """The top-level command, in the shape of a node, to be checked as their scripts are."""
    if command := top.word("prepare"):
        yield Placed(_script(command), top.line_of("prepare"), {}, {}, "prepare", True)


def _script(command: str) -> Node:
    return Node("prepare", "", {}, command)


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


def _check_texts(placed: Iterable[Placed], values: Mapping[str, str], mistakes: Mistakes) -> None:
    # An empty var is set before the map runs. Without a stand-in, the next word would read as
    # the command.
    values = {name: value if value.strip() else "_" for name, value in values.items()}
    checker = TextChecker(values, mistakes)
    for each in placed:
        checker.check(each._replace(node=filled(each.node, values)))
