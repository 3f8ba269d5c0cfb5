"""YAML as a tree of texts that know their lines, and the mistakes that are found in it.

The tree is built from PyYAML's events, not by its loader, which would turn `no` into False and
`045` into 37, drop repeated keys in silence, and expand aliases without limit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

import yaml

from os_sdlc.errors import Problem
from os_sdlc.text import MIB

MAX_BYTES = MIB
MAX_DEPTH = 50
_NULLS = ("", "~", "null", "Null", "NULL")


class Mistake(NamedTuple):
    line: int
    message: str
    remedy: str
    file: str = ""  # set if it is in a sub-map


class MapWarning(NamedTuple):
    """Something that is probably a mistake, in a map that works."""

    file: str
    line: int
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}\n  fix: {self.remedy}"


class InvalidMap(Problem):
    """All the mistakes in a map; or with another `code`, in a backlog or a file of settings."""

    def __init__(self, code: str, path: str, mistakes: list[Mistake]) -> None:
        self.path = path
        self.mistakes = sorted(set(mistakes), key=lambda each: (each.file, each))
        message = "\n".join(map(self.in_words, self.mistakes))
        super().__init__(code, message, "\n".join(each.remedy for each in self.mistakes))

    def in_words(self, mistake: Mistake) -> str:
        return f"{mistake.file or self.path}:{mistake.line}: {mistake.message}"

    def __str__(self) -> str:
        return "\n".join(f"{self.in_words(each)}\n  fix: {each.remedy}" for each in self.mistakes)

    def as_json(self) -> dict[str, object]:
        problems = [
            {"file": file or self.path, "line": line, "message": message, "remedy": remedy}
            for line, message, remedy, file in self.mistakes
        ]
        return {**super().as_json(), "problems": problems}


class Mistakes:
    """Collects what is wrong in a file, so that all of it is reported at once."""

    subject = "map"  # what messages call the file
    code = "invalid_map"

    def __init__(self, path: str) -> None:
        self.path = path
        self.warnings: set[MapWarning] = set()
        self._found: list[Mistake] = []

    def add(self, line: int, message: str, remedy: str, file: str = "") -> None:
        self._found.append(Mistake(line, message, remedy, file))

    def include(self, inner: InvalidMap) -> None:
        """Take on the mistakes of a sub-map."""
        self._found += (each._replace(file=each.file or inner.path) for each in inner.mistakes)

    def warn(self, line: int, message: str, remedy: str, file: str = "") -> None:
        self.warnings.add(MapWarning(file or self.path, line, message, remedy))

    def stop(self, line: int, message: str, remedy: str) -> NoReturn:
        """Report a problem after which nothing else can be checked."""
        raise InvalidMap(self.code, self.path, [*self._found, Mistake(line, message, remedy)])

    def raise_any(self) -> None:
        if self._found:
            raise InvalidMap(self.code, self.path, self._found)


@dataclass(slots=True)
class Value:
    """A text, a mapping, a list, or nothing."""

    line: int
    data: "str | dict[str, Value] | list[Value] | None" = None
    key_line: int = 0
    size: int = 1  # with aliases expanded
    height: int = 0
    lacks_its_colon: bool = False  # as the value of `b` does in {a: 1, b}


@dataclass
class _Builder:
    events: Iterator[yaml.Event]
    mistakes: Mistakes
    anchors: dict[str, Value] = field(default_factory=dict)

    def value(self, event: yaml.Event, depth: int) -> Value:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"the alias *{event.anchor} has no finished anchor above it"
                self.mistakes.stop(line, message, f"define &{event.anchor} first, or quote it")
            value = replace(self.anchors[event.anchor], key_line=0)
        elif isinstance(event, yaml.ScalarEvent):
            refuse_a_tag(event, self.mistakes)
            text = None if is_null(event) else self._text(event)
            value = Value(line, text, size=len(event.value) + 1)
        else:
            self._check_limits(Value(line, height=1), depth)
            value = self._collection(event, depth + 1)
        self._check_limits(value, depth)
        if isinstance(event, yaml.NodeEvent) and event.anchor:
            self.anchors[event.anchor] = value
        return value

    def _text(self, event: yaml.ScalarEvent) -> str:
        # JSON, which is YAML too, writes an emoji as two escapes; PyYAML leaves them apart.
        text = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if "\0" in text:
            self.mistakes.stop(
                _line(event), "a value holds a NUL", "remove the \\0, or write \\\\0"
            )
        return text

    def _check_limits(self, value: Value, depth: int) -> None:
        subject = self.mistakes.subject
        if depth + value.height > MAX_DEPTH:
            message = f"the {subject} is nested deeper than the limit of {MAX_DEPTH} levels"
            self.mistakes.stop(value.line, message, "flatten it")
        if value.size > MAX_BYTES:
            message = f"with its aliases expanded, the {subject} is over the limit of 1 MiB"
            self.mistakes.stop(value.line, message, f"use fewer aliases, or split the {subject}")

    def _collection(self, start: yaml.Event, depth: int) -> Value:
        items, before = [], start
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            items.append(self.value(event, depth))
            items[-1].lacks_its_colon = _lacks_its_colon(event, before)
            before = event
        is_list = isinstance(start, yaml.SequenceStartEvent)
        return Value(
            _line(start),
            items if is_list else mapping_of(items, self.mistakes, "remove or rename one of them"),
            size=1 + sum(item.size for item in items),
            height=1 + max((item.height for item in items), default=0),
        )


def _lacks_its_colon(value: yaml.Event, key: yaml.Event) -> bool:
    is_empty = isinstance(value, yaml.ScalarEvent) and not value.value
    began, ended = value.start_mark, key.end_mark
    return is_empty and bool(began and ended and began.index == ended.index)


def is_null(event: yaml.ScalarEvent) -> bool:
    return not event.style and event.value in _NULLS


def refuse_a_tag(event: yaml.ScalarEvent, mistakes: Mistakes) -> None:
    if event.tag and not event.tag.startswith("tag:yaml.org"):
        mistakes.add(_line(event), "a value that starts with ! is a YAML tag", "quote it")


def mapping_of(items: list[Value], mistakes: Mistakes, if_repeated: str) -> dict[str, Value]:
    """From keys and values in turn. `if_repeated` is the remedy for a key that comes twice."""
    entries: dict[str, Value] = {}
    merged: list[Value] = []
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key.data, str):
            mistakes.add(key.line, "a key must be a name", "write `name: value`")
        elif key.data == "<<":
            merged += value.data if isinstance(value.data, list) else [value]
        elif key.data in entries:
            first = entries[key.data].key_line
            message = f"the key '{key.data}' is repeated (first on line {first})"
            mistakes.add(key.line, message, if_repeated)
        else:
            value.key_line = key.line
            entries[key.data] = value
    for source in merged:
        if isinstance(source.data, dict):
            entries |= {key: each for key, each in source.data.items() if key not in entries}
        else:
            mistakes.add(source.line, "<< merges mappings only", "point it at a mapping")
    return entries


def parse(data: bytes, mistakes: Mistakes) -> Value:
    builder = _Builder(iter(yaml.parse(data, yaml.SafeLoader)), mistakes)
    try:
        documents = [
            builder.value(event, 0) for event in builder.events if isinstance(event, yaml.NodeEvent)
        ]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        mistakes.stop(line, *_syntax_error(str(error.problem), data.splitlines()[:line][-2:]))
    except yaml.reader.ReaderError as error:
        line = data[: error.position].count(b"\n") + 1
        message = f"the {mistakes.subject} is not UTF-8 or UTF-16 text: {error.reason}"
        mistakes.stop(line, message, "save it as UTF-8")
    except (ValueError, OverflowError):
        mistakes.stop(
            1,
            f"a \\U escape in the {mistakes.subject} is no character",
            "put its value in single quotes",
        )
    documents = [document for document in documents if document.data is not None]
    if len(documents) > 1:
        mistakes.stop(
            documents[1].line, "a second YAML document starts here", "keep one document a file"
        )
    return documents[0] if documents else Value(1)


def _syntax_error(problem: str, nearby_lines: list[bytes]) -> tuple[str, str]:
    """A message and a remedy. The causes that pasting brings are invisible, so name them."""
    if "'\\t'" in problem:
        return "YAML does not allow a tab here", "use spaces"
    if any("\N{NO-BREAK SPACE}".encode() in line for line in nearby_lines):
        return "there is a no-break space on this line or the one above", "retype the spaces"
    if any(line.startswith(b"```") for line in nearby_lines):
        return "this is a Markdown fence", "remove it"
    remedy = "check the indentation, and quote a value that holds any of : ? , { } [ ]"
    return f"this is not valid YAML: {problem}", remedy


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1
