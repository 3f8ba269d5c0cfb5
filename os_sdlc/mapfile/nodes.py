"""Reading one node, with its branches and its edges."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from os_sdlc.mapfile.fields import Fields
from os_sdlc.model import ERROR, QUESTION, Map, Node

DEFAULT_KEYS = (
    "deadline_minutes",
    "max_visits",
    "remind",
    "host",
    "model",
    "effort",
    "idle_minutes",
)
ROUTING_KEYS = ("edges", "max_visits")
_MISSPELT_ERROR = ("eror", "erro", "errro", "erorr", "errror", "on_error", "onerror")

Report = Callable[[str, str, str], None]  # a mistake in a node: its key, a message and a remedy


class Syntax(Protocol):
    """How a kind of node is written. `workflow/kinds/base.py` explains each part."""

    name: str
    keys: tuple[str, ...]
    is_default: bool
    may_be_branch: bool
    verdicts: tuple[str, ...]
    may_ask: bool
    text_is_script: bool

    def read(self, node: Node, fields: Fields, defaults: "Defaults") -> Node: ...
    def runs_a_check(self, node: Node, vars: dict[str, str]) -> bool: ...
    def mistake_in_text(self, text: str) -> tuple[str, str] | None: ...
    def text_key(self, fields: Fields) -> str: ...
    def branches(self, node: Node, fields: Fields) -> Iterable[tuple[str, Fields]]: ...
    def settings(self, fields: Fields) -> Fields | None: ...
    def check(self, node: Node, map: Map, report: Report) -> None: ...


class Vocabulary(NamedTuple):
    """What a map may name. Higher layers know this, so they hand it to the loader."""

    kinds: Collection[Syntax]
    built_in_hosts: Collection[str]
    is_host: Callable[[str], bool]
    map_folders: Collection[Path] = ()
    vars: Mapping[str, str] = {}  # from the settings


class Defaults(NamedTuple):
    deadline_minutes: float = 20
    max_visits: int = 5
    remind: bool = False
    host: str | None = None
    model: str | None = None
    effort: str | None = None
    idle_minutes: float | None = None

    def under(self, fields: Fields, vocabulary: Vocabulary) -> "Defaults":
        """These defaults, overridden by what `fields` sets."""
        remind = fields.flag("remind")
        host = fields.choice("host", vocabulary.built_in_hosts, vocabulary.is_host) or self.host
        # One host's model and effort mean nothing to another.
        inherited = self if self.host in (None, host) else Defaults()
        return Defaults(
            deadline_minutes=fields.minutes("deadline_minutes") or self.deadline_minutes,
            max_visits=fields.count("max_visits") or self.max_visits,
            remind=self.remind if remind is None else remind,
            host=host,
            model=fields.word("model") or inherited.model,
            effort=fields.word("effort") or inherited.effort,
            idle_minutes=fields.minutes("idle_minutes") or self.idle_minutes,
        )


class Setting(NamedTuple):
    """The value that a node gives to a var of its sub-map."""

    text: str
    line: int


class Placed(NamedTuple):
    """A node, and where it was written."""

    node: Node
    line: int
    edge_lines: dict[str, int]
    key_lines: dict[str, int]
    text_key: str  # the key that gave the node its text
    text_is_script: bool
    settings: Mapping[str, Setting] | None = None  # None unless its text names a sub-map
    runs_a_check: Callable[[Node, dict[str, str]], bool] = lambda node, vars: False
    mistake_in_text: Callable[[str], tuple[str, str] | None] = lambda text: None

    def line_of(self, key: str) -> int:
        return self.key_lines.get(key, self.line)


def read_node(
    name: str, fields: Fields, defaults: Defaults, vocabulary: Vocabulary, parent: str | None = None
) -> Iterator[Placed]:
    """The node, then its branches: one by one, so that a limit can stop the reading of prompts."""
    kind = _kind(fields, vocabulary.kinds, parent)
    _check_keys(fields, kind, vocabulary.kinds, parent)
    defaults = defaults.under(fields, vocabulary)
    edges, edge_lines = ({}, {}) if parent else _edges(fields, kind)
    node = Node(name, kind.name, edges, "", defaults.deadline_minutes, defaults.max_visits)
    node = kind.read(node._replace(parent=parent), fields, defaults)
    key_lines = {key: fields.line_of(key) for key in fields.entries}
    text_key, settings = kind.text_key(fields), _settings(kind.settings(fields))
    placed = Placed(node, fields.line, edge_lines, key_lines, text_key, kind.text_is_script)
    yield placed._replace(
        settings=settings, runs_a_check=kind.runs_a_check, mistake_in_text=kind.mistake_in_text
    )
    for branch, its_fields in kind.branches(node, fields):
        yield from read_node(branch, its_fields, defaults, vocabulary, name)


def _settings(written: Fields | None) -> dict[str, Setting] | None:
    if written is None:
        return None
    return {
        name: Setting(written.text(name) or "", written.line_of(name)) for name in written.entries
    }


def _kind(fields: Fields, kinds: Collection[Syntax], parent: str | None) -> Syntax:
    default = next(each for each in kinds if each.is_default)
    written = [each for each in kinds if each.name in fields and each is not default]
    kind = written[0] if written else default
    if parent and not kind.may_be_branch:
        message = f"{fields.what} can't be '{kind.name}': branches are agents or commands"
        fields.report(kind.name, message, "make it a node of its own")
        # Its kind's other keys would each be reported too.
        fields.entries = {key: it for key, it in fields.entries.items() if key not in kind.keys}
        return default
    if len(written) > 1:
        fields.what += f", which has '{kind.name}'"
    return kind


def _check_keys(
    fields: Fields, kind: Syntax, kinds: Collection[Syntax], parent: str | None
) -> None:
    known = [*kind.keys, *(() if parent else ROUTING_KEYS)]
    if kind.is_default:  # a node whose kind is misspelt reads as this one, so suggest the others
        known += [each.name for each in kinds if each is not kind]
    fields.allow(known, elsewhere={*ROUTING_KEYS, *(key for each in kinds for key in each.keys)})


def _edges(fields: Fields, kind: Syntax) -> tuple[dict[str, str], dict[str, int]]:
    written = fields.mapping("edges", f"the edges of {fields.what}")
    edges: dict[str, str] = {}
    lines: dict[str, int] = {}
    given = (*kind.verdicts, *([QUESTION] if kind.may_ask else []))
    for key in written.entries:
        verdict = key.strip().lower()
        if verdict in edges:
            message = f"the edge '{key}' is repeated: verdicts ignore case and spaces"
            written.report(key, message, "remove or rename one of them")
        elif kind.verdicts and verdict not in (*given, ERROR):
            message = f"{fields.what} never gives the verdict '{key}'"
            written.report(key, message, f"name its edges {', '.join(given)} and error")
        elif not verdict or verdict.startswith("-"):
            written.report(key, f"'{key}' can't be typed as a verdict", "begin it with a letter")
        elif verdict in _MISSPELT_ERROR:
            written.report(key, f"the edge '{key}' would never get a failure", "name it error")
        edges[verdict], lines[verdict] = written.word(key) or "", written.line_of(key)
    if not edges.keys() - {ERROR}:
        example = f"edges: {{{kind.verdicts[0] if kind.verdicts else 'done'}: complete}}"
        written.report("", f"{fields.what} has no edge to go on by", f"add one: `{example}`")
    return edges, lines
