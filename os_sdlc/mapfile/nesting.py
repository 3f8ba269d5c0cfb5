"""Finding a map by its path or name, and the maps inside it, within limits on depth and size."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from os_sdlc.errors import Problem, instead_of
from os_sdlc.mapfile.document import InvalidMap, Mistakes
from os_sdlc.mapfile.expansion import REFERENCE, Expansion
from os_sdlc.mapfile.nodes import Placed
from os_sdlc.mapfile.template import Template
from os_sdlc.model import Map
from os_sdlc.text import one_line

BUNDLED = Path(__file__).parent.parent / "maps"

MAX_NODES = 1000
MAX_DEPTH = 5


def named_maps(folders: Iterable[Path]) -> dict[str, Path]:
    """Each name's file. Earlier folders win, and the bundled maps come last."""
    found: dict[str, Path] = {}
    for folder in (*folders, BUNDLED):
        for path in (*sorted(folder.glob("*.yaml")), *sorted(folder.glob("*.yml"))):
            found.setdefault(path.stem, path)
    return found


def find(wanted: str, folders: Iterable[Path], as_a_path: str) -> str:
    names = named_maps(folders)
    if wanted in names:
        return str(names[wanted])
    if "/" in wanted or os.path.isfile(as_a_path):
        return as_a_path
    remedy = f"give a map's path, or use {instead_of(Path(wanted).stem, names)}"
    raise Problem("unknown_map", f"there is no map '{wanted}'", remedy)


class Nesting:
    """One loading of a map. It reads each file once, however often that is used."""

    def __init__(
        self, read: Callable[[str, "Nesting"], Template], folders: Collection[Path]
    ) -> None:
        self._read, self._folders = read, folders
        self._open: list[str] = []  # the files that are being read, the outermost first
        self._known: dict[tuple[str, str], Template | Problem] = {}

    def load(self, path: str) -> Template:
        # A link to a map is another map: its name and its relative paths are its own.
        key = (os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if key not in self._known:
            self._open.append(path)
            try:
                self._known[key] = self._read(path, self)
            except Problem as problem:
                self._known[key] = problem
            self._open.pop()
        if isinstance(found := self._known[key], Problem):
            raise found
        return found

    def submaps(self, placed: Collection[Placed], mistakes: Mistakes) -> dict[str, Template]:
        """The sub-map of each node that has one, unless either has a mistake."""
        found, count, expansion = {}, len(placed), Expansion(mistakes.path, {})
        for each in placed:
            if each.settings is None or not (inner := self._submap_of(each, mistakes)):
                continue
            count += len(inner.map.all_nodes)
            if count > MAX_NODES:
                message = f"with its sub-maps, the map is over the limit of {MAX_NODES:,} nodes"
                remedy = "a sub-map counts again for each node that uses it, so use fewer"
                mistakes.stop(each.line_of(each.text_key), message, remedy)
            expansion.add(inner.size, each.line)
            if _vars_fit(each, inner, mistakes):
                found[each.node.name] = inner
        return found

    def _submap_of(self, user: Placed, mistakes: Mistakes) -> Template | None:
        if not (wanted := user.node.text):
            return None
        try:
            path = self._find(wanted)
            self._refuse_a_circle(path)
            self._refuse_depth([Path(path).stem])
            inner = self.load(path)
            self._refuse_depth(_deepest_chain(inner.map))  # it may have been read nearer the top
        except InvalidMap as invalid:
            mistakes.include(invalid)
        except Problem as problem:
            mistakes.add(user.line_of(user.text_key), problem.message, problem.remedy)
        else:
            return inner.loaded_by(wanted) if wanted in named_maps(self._folders) else inner
        return None

    def _find(self, wanted: str) -> str:
        if REFERENCE.search(wanted):
            message = f"a var can't choose the map: '{one_line(wanted, 60)}'"
            raise Problem("unknown_map", message, "write its name or its path")
        beside = str(Path(self._open[-1]).parent / wanted)
        try:
            return find(wanted, self._folders, beside)
        except Problem as problem:
            for ending in (".yaml", ".yml"):
                if os.path.isfile(beside + ending):
                    problem.remedy = f"for the file beside this map, write {wanted}{ending}"
            raise

    def _refuse_a_circle(self, path: str) -> None:
        real = [os.path.realpath(each) for each in self._open]
        if (file := os.path.realpath(path)) not in real:
            return
        circle = [Path(each).stem for each in (*self._open[real.index(file) :], path)]
        remedy = "name another map; to repeat work, lead an edge back"
        if len(circle) == 2 and circle[0] in named_maps([]):
            remedy = f"to use the bundled {circle[0]}, which this file hides, rename this file"
        message = f"the map '{circle[0]}' is inside itself: {_chain(circle)}"
        raise Problem("invalid_map", message, remedy)

    def _refuse_depth(self, below: list[str]) -> None:
        chain = [*(Path(each).stem for each in self._open), *below]
        if len(chain) > MAX_DEPTH:
            message = f"the maps are over the limit of {MAX_DEPTH} deep: {_chain(chain)}"
            raise Problem("invalid_map", message, "move one's nodes into the map that uses it")


def _chain(names: Iterable[str]) -> str:
    return " > ".join(one_line(name, 60) for name in names)


def _deepest_chain(map: Map) -> list[str]:
    below = (_deepest_chain(each) for each in map.submaps.values())
    return [map.name, *max(below, key=len, default=[])]


def _vars_fit(user: Placed, inner: Template, mistakes: Mistakes) -> bool:
    """Whether the node sets only vars that the sub-map has, and all that it needs."""
    written, title = user.settings or {}, f"the map '{inner.map.name}'"
    unknown = written.keys() - inner.vars.keys()
    for name in unknown:
        remedy = f"declare it under vars in {inner.path}, or remove it"
        if inner.vars:
            remedy = f"set {instead_of(name, inner.vars)}, or {remedy}"
        mistakes.add(written[name].line, f"{title} has no var '{name}'", remedy)
    for name, default in inner.vars.items():
        if name in written and not written[name].text.strip():
            mistakes.add(
                written[name].line, f"the var '{name}' is set to nothing", "give it a value"
            )
        elif name not in written and not default.strip() and not unknown:  # or it is misspelt
            remedy = f"give it one in '{user.node.name}': `set: {{{name}: VALUE}}`"
            mistakes.add(user.line_of("set"), f"{title} needs a value for {name}", remedy)
    return not unknown
