"""Replacing `${vars}`, within a limit that is checked before the memory is spent."""

import re
from collections.abc import Iterable, Mapping
from functools import partial

from os_sdlc.errors import Problem
from os_sdlc.mapfile.nodes import Placed
from os_sdlc.model import MIB, Node

REFERENCE = re.compile(r"\$\{([^${}]+)\}")
MAX_EXPANDED_BYTES = 32 * MIB
MAX_COMMAND_BYTES = MIB  # no system starts a longer one


def texts_of(node: Node) -> list[str]:
    """The texts in which vars are replaced."""
    return [node.text, node.agent or "", node.model or "", node.effort or ""]


def replaced(text: str, values: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda found: values.get(found[1], found[0]), text)


def filled(node: Node, values: Mapping[str, str]) -> Node:
    fill = partial(replaced, values=values)
    agent, model = node.agent and fill(node.agent), node.model and fill(node.model)
    effort = node.effort and fill(node.effort)
    return node._replace(text=fill(node.text), agent=agent, model=model, effort=effort)


def measured(path: str, nodes: Iterable[Placed], values: Mapping[str, str]) -> Iterable[Placed]:
    """Pass the nodes on one by one, and stop at the one that would take the map over the limit."""
    growth = {name: _size(value) - _size(f"${{{name}}}") for name, value in values.items()}
    total = 0
    for each in nodes:
        size = sum(
            _size(text) + sum(growth.get(found[1], 0) for found in REFERENCE.finditer(text))
            for text in texts_of(each.node)
        )
        total += size
        if each.text_is_script and size > MAX_COMMAND_BYTES:
            what = f"with its vars, the command of '{each.node.name}'"
            raise _too_large(f"{path}:{each.line}: {what}", MAX_COMMAND_BYTES)
        if total > MAX_EXPANDED_BYTES:
            what = "with its vars and prompt files, the map"
            raise _too_large(f"{path}:{each.line}: {what}", MAX_EXPANDED_BYTES)
        yield each


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _too_large(what: str, limit: int) -> Problem:
    message = f"{what} is over the limit of {limit // MIB} MiB"
    return Problem("too_large", message, "put the bulk in a file that the prompt or command names")
