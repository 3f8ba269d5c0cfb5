"""Loading a map: every problem is reported at once, or the map is ready to freeze."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem, instead_of
from os_sdlc.mapfile import document
from os_sdlc.mapfile.fields import Fields
from os_sdlc.mapfile.findings import Findings
from os_sdlc.mapfile.nodes import DEFAULT_KEYS, Defaults, Placed, read_node
from os_sdlc.mapfile.paths import check_paths
from os_sdlc.model import COMPLETE, FAILED, Kind, Map
from os_sdlc.system.inputs import read_bytes
from os_sdlc.text import quoted

VERSION = 1
MAX_NODES = 1000
MAP_KEYS = ("version", "name", "description", "start", "vars", "defaults", "nodes")


class Template(NamedTuple):
    """A checked map whose `${vars}` are not yet replaced."""

    map: Map
    vars: dict[str, str]

    def fill(self, settings: Mapping[str, str]) -> Map:
        for name in settings.keys() - self.vars.keys():
            remedy = f"set {instead_of(name, self.vars)}" if self.vars else "leave out --set"
            raise Problem("unknown_var", f"the map '{self.map.name}' has no var '{name}'", remedy)
        values = {**self.vars, **settings}
        if empty := [name for name, value in values.items() if not value.strip()]:
            message = f"the map '{self.map.name}' needs a value for {', '.join(empty)}"
            flags = " ".join(f"--set {quoted(name)}=VALUE" for name in empty)
            raise Problem("missing_var", message, f"add {flags}")

        filled = partial(_filled, values)
        nodes = {
            name: node._replace(
                text=filled(node.text),
                agent=node.agent and filled(node.agent),
                model=node.model and filled(node.model),
            )
            for name, node in self.map.nodes.items()
        }
        return self.map._replace(nodes=nodes)


def _filled(values: Mapping[str, str], text: str) -> str:
    return re.sub(r"\$\{([^${}]+)\}", lambda found: values.get(found[1], found[0]), text)


def load(path: str) -> Template:
    findings = Findings(path)
    root = document.parse(read_bytes(path, document.MAX_BYTES, "map"), findings)
    top = Fields(root, "the map", findings)
    if (version := top.count("version") or VERSION) > VERSION:
        message = f"the map has version {version}, and this release reads up to {VERSION}"
        findings.stop(top.line_of("version"), message, "upgrade os-sdlc")
    top.allow(MAP_KEYS)
    declared = top.mapping("vars", "vars")
    values = {name: declared.text(name) or "" for name in declared.entries}
    name, description = top.word("name") or Path(path).stem, top.word("description") or ""

    placed = _nodes(top)
    stops = {name: each for name, each in placed.items() if not each.node.parent}
    if not stops:
        remedy = "add `nodes:`, or begin with a bundled map: os-sdlc init"
        findings.stop(top.line_of("nodes"), "the map has no nodes", remedy)
    start = top.word("start") or next(iter(stops))
    if start not in stops:
        top.report("start", f"start is unknown node '{start}'", f"use {instead_of(start, stops)}")
        start = next(iter(stops))
    check_paths(stops, start, findings)
    _check_programs(placed.values(), values, findings)
    findings.raise_any()
    nodes = {name: each.node for name, each in placed.items()}
    return Template(Map(name, description, start, nodes), values)


def _nodes(top: Fields) -> dict[str, Placed]:
    written_defaults = top.mapping("defaults", "defaults")
    written_defaults.allow(DEFAULT_KEYS)
    defaults = Defaults().under(written_defaults)
    written = top.mapping("nodes", "nodes")
    placed: dict[str, Placed] = {}
    for key in written.entries:
        name = key.strip()
        if name in (COMPLETE, FAILED, ""):
            message = f"a node can't be named '{name}'"
            written.report(key, message, "rename it: edges to complete and failed need no node")
            continue
        for each in read_node(name, written.mapping(key, f"node '{name}'"), defaults, None):
            if placed.setdefault(each.node.name, each) is not each:
                top.findings.add(each.line, f"two nodes are named '{each.node.name}'", "rename one")
        if len(placed) > MAX_NODES:
            message = f"the map is over the limit of {MAX_NODES:,} nodes"
            top.findings.stop(written.line_of(key), message, "split it into smaller maps")
    return placed


def _check_programs(placed: Iterable[Placed], values: dict[str, str], findings: Findings) -> None:
    """The shell makes nothing of an unset `${name}`, and a command that is nothing passes."""
    for each in placed:
        command = _filled(values, each.node.text) if each.node.kind == Kind.RUN else ""
        if found := re.match(r"\$\{([a-z]\w*)\}", command):
            message = (
                f"the command of '{each.node.name}' begins with {found[0]}, which is not replaced"
            )
            remedy = f"declare {found[1]} under vars, or correct it; one var can't name another"
            findings.add(each.line, message, remedy)
