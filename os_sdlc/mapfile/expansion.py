"""Replacing `${vars}`, within a limit that is checked before the memory is spent."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from os_sdlc.errors import Problem
from os_sdlc.mapfile.nodes import Placed
from os_sdlc.model import Node
from os_sdlc.text import MIB

REFERENCE = re.compile(r"\$\{([^${}]+)\}")
MAX_EXPANDED_BYTES = 32 * MIB
MAX_COMMAND_BYTES = MIB  # no system starts a longer one


_FIELDS, _OPTIONS = ("agent", "model", "effort"), ("remote", "into")  # besides a node's text


def texts_of(node: Node, text_key: str = "") -> dict[str, str]:
    """The texts in which vars are replaced, by their keys."""
    fields = {key: getattr(node, key) or "" for key in _FIELDS}
    return {text_key: node.text, **fields, **{key: node.options.get(key, "") for key in _OPTIONS}}


def replaced(text: str, values: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda found: values.get(found[1], found[0]), text)


def filled(node: Node, values: Mapping[str, str]) -> Node:
    fill = partial(replaced, values=values)
    agent, model = node.agent and fill(node.agent), node.model and fill(node.model)
    effort = node.effort and fill(node.effort)
    options = {key: fill(it) if key in _OPTIONS else it for key, it in node.options.items()}
    return node._replace(
        text=fill(node.text), agent=agent, model=model, effort=effort, options=options
    )


class Expansion:
    """How large a map will be, once these values are in place."""

    def __init__(self, path: str, values: Mapping[str, str]) -> None:
        self.total = 0
        self._path = path
        self._growth = {name: _size(it) - _size(f"${{{name}}}") for name, it in values.items()}

    def measured(self, nodes: Iterable[Placed]) -> Iterator[Placed]:
        """Pass the nodes on one by one, and stop at the one that would go over the limit."""
        for each in nodes:
            settings = (setting.text for setting in (each.settings or {}).values())
            size = sum(map(self._size_of, (*texts_of(each.node).values(), *settings)))
            if each.text_is_script and size > MAX_COMMAND_BYTES:
                what = f"with its vars, the command of '{each.node.name}'"
                raise _too_large(f"{self._path}:{each.line}: {what}", MAX_COMMAND_BYTES)
            self.add(size, each.line)
            yield each

    def add(self, size: int, line: int) -> None:
        self.total += size
        if self.total > MAX_EXPANDED_BYTES:
            what = "with its vars, prompt files and sub-maps, the map"
            raise _too_large(f"{self._path}:{line}: {what}", MAX_EXPANDED_BYTES)

    def _size_of(self, text: str) -> int:
        return _size(text) + sum(self._growth.get(it[1], 0) for it in REFERENCE.finditer(text))


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _too_large(what: str, limit: int) -> Problem:
    message = f"{what} is over the limit of {limit // MIB} MiB"
    return Problem("too_large", message, "put the bulk in a file that the prompt or command names")
