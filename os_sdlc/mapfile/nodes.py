"""Reading one node, with its branches and its edges."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import MAX_BYTES
from os_sdlc.mapfile.fields import Fields
from os_sdlc.model import ERROR, FAIL, HOSTS, PASS, Kind, Node
from os_sdlc.system.inputs import read_text

DEFAULT_KEYS = ("deadline_minutes", "max_visits", "remind", "host", "model")
ROUTING_KEYS = ("edges", "max_visits")
KEYS = {
    Kind.AGENT: ("agent", "prompt", "prompt_file", "host", "model", "remind", "deadline_minutes"),
    Kind.RUN: ("run", "deadline_minutes"),
    Kind.ASK: ("ask", "deadline_minutes"),
    Kind.PARALLEL: ("parallel", "deadline_minutes"),
}
_MISSPELT_ERROR = ("eror", "erro", "errro", "erorr", "errror", "on_error", "onerror")
_ALL_KEYS = {key for keys in (ROUTING_KEYS, *KEYS.values()) for key in keys}


class Defaults(NamedTuple):
    deadline_minutes: float = 20
    max_visits: int = 5
    remind: bool = False
    host: str | None = None
    model: str | None = None

    def under(self, fields: Fields) -> "Defaults":
        """These defaults, overridden by what `fields` sets."""
        remind = fields.flag("remind")
        host = fields.choice("host", HOSTS) or self.host
        # One host's model means nothing to the other.
        inherited_model = self.model if self.host in (None, host) else None
        return Defaults(
            deadline_minutes=fields.minutes("deadline_minutes") or self.deadline_minutes,
            max_visits=fields.count("max_visits") or self.max_visits,
            remind=self.remind if remind is None else remind,
            host=host,
            model=fields.word("model") or inherited_model,
        )


class Placed(NamedTuple):
    """A node, and where it was written."""

    node: Node
    line: int
    edge_lines: dict[str, int]
    key_lines: dict[str, int]

    @property
    def text_key(self) -> str:
        """The key that gave the node its text."""
        keys = ("run", "ask", "prompt_file")
        return next((key for key in keys if key in self.key_lines), "prompt")

    def line_of(self, key: str) -> int:
        return self.key_lines.get(key, self.line)


def read_node(
    name: str, fields: Fields, defaults: Defaults, parent: str | None
) -> Iterator[Placed]:
    """The node, then its branches: one by one, so that a limit can stop the reading of prompts."""
    kind = _kind(fields, parent)
    known = KEYS[kind] if parent else (*KEYS[kind], *ROUTING_KEYS)
    # A misspelt `run` leaves what looks like an agent node, so such a node is offered every key.
    offered = (*known, "run", "ask", "parallel") if kind == Kind.AGENT else known
    fields.allow(offered, elsewhere=_ALL_KEYS)
    settings = defaults.under(fields)
    edges, edge_lines = ({}, {}) if parent else _edges(fields, kind)
    node = Node(name, kind, edges, max_visits=settings.max_visits, parent=parent)
    if kind != Kind.ASK or fields.word("deadline_minutes"):
        node = node._replace(deadline_minutes=settings.deadline_minutes)
    if kind == Kind.AGENT:
        node = node._replace(
            text=_prompt(fields),
            agent=fields.word("agent"),
            host=settings.host,
            model=settings.model,
            remind=settings.remind,
        )
    elif kind != Kind.PARALLEL:
        node = node._replace(text=fields.word(kind) or "")
        if not node.text:
            wanted = "command" if kind == Kind.RUN else "question"
            fields.report(kind, f"{fields.what} has no {wanted}", f"write it after `{kind}:`")
    yield Placed(
        node, fields.line, edge_lines, {key: fields.line_of(key) for key in fields.entries}
    )
    if kind == Kind.PARALLEL:
        yield from _branches(name, fields, settings)


def _kind(fields: Fields, parent: str | None) -> Kind:
    written = [key for key in (Kind.RUN, Kind.ASK, Kind.PARALLEL) if key in fields]
    kind = written[0] if written else Kind.AGENT
    if parent and kind in (Kind.ASK, Kind.PARALLEL):
        message = f"{fields.what} can't be '{kind}': branches are agents or commands"
        fields.report(kind, message, "make it a node of its own")
        return Kind.AGENT
    if len(written) > 1:
        fields.what += f", which has '{kind}'"
    return kind


def _branches(name: str, fields: Fields, defaults: Defaults) -> Iterator[Placed]:
    branches = fields.mapping("parallel", f"the branches of '{name}'")
    if not branches.entries:
        fields.report("parallel", f"{fields.what} has no branches", "name them under `parallel:`")
    for key in branches.entries:
        full_name = f"{name}.{key.strip()}"
        branch = branches.mapping(key, f"branch '{full_name}'")
        yield from read_node(full_name, branch, defaults, name)


def _prompt(fields: Fields) -> str:
    prompt, file = fields.word("prompt"), fields.word("prompt_file")
    if not file:
        return prompt or ""
    if prompt:
        fields.report("prompt_file", f"{fields.what} has both prompt and prompt_file", "keep one")
    path = os.path.join(os.path.dirname(fields.mistakes.path), file)
    try:
        lines = read_text(path, MAX_BYTES, "prompt file").strip().splitlines()
    except Problem as problem:
        fields.report("prompt_file", problem.message, problem.remedy)
        return ""
    if not lines:
        fields.report("prompt_file", f"the prompt file {path} is empty", "write the prompt in it")
    return "\n".join(lines)


def _edges(fields: Fields, kind: Kind) -> tuple[dict[str, str], dict[str, int]]:
    written = fields.mapping("edges", f"the edges of {fields.what}")
    edges: dict[str, str] = {}
    lines: dict[str, int] = {}
    by_status = kind in (Kind.RUN, Kind.PARALLEL)
    for key in written.entries:
        verdict = key.strip().lower()
        if verdict in edges:
            message = f"the edge '{key}' is repeated: verdicts ignore case and spaces"
            written.report(key, message, "remove or rename one of them")
        elif by_status and verdict not in (PASS, FAIL, ERROR):
            message = f"{fields.what} never gives the verdict '{key}'"
            written.report(key, message, "name its edges pass, fail and error")
        elif not verdict or verdict.startswith("-"):
            written.report(key, f"'{key}' can't be typed as a verdict", "begin it with a letter")
        elif verdict in _MISSPELT_ERROR:
            written.report(key, f"the edge '{key}' would never get a failure", "name it error")
        edges[verdict], lines[verdict] = written.word(key) or "", written.line_of(key)
    if not edges.keys() - {ERROR}:
        example = f"edges: {{{PASS if by_status else 'done'}: complete}}"
        written.report("", f"{fields.what} has no edge to go on by", f"add one: `{example}`")
    return edges, lines
