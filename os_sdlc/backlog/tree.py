"""YAML or JSON as a tree, in which every value is text and knows its line.

JSON has a parser of its own, since a YAML parser would refuse some of what `gh` prints, and alter
some. YAML is read by libyaml, which is ten times as fast as PyYAML's own parser.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from os_sdlc.backlog.entries import MAX_BYTES, MAX_ITEMS, MAX_TASKS, too_many
from os_sdlc.mapfile.document import MAX_DEPTH, Mistakes, Value, is_null, mapping_of, refuse_a_tag
from os_sdlc.text import MIB

_IF_REPEATED = "remove one, or begin a new task with `- `"

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{}\n]|[^\s,:\[\]{}]+')

_SPACE = re.compile(r"\s*+")
_NEXT_OBJECT = re.compile(r"\}[^\S\n]*+\n\s*+\{")  # one JSON document never holds this
_LIST_NAME = re.compile(r"(?i)tasks|(?:user[_ ]?)?stories|issues|items")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ISSUE_NUMBER = re.compile(r" #\d+")
_LIKELY_CAUSES = {
    r"^```": "remove the Markdown fence",
    r"^- \[[ xX]\]": "a checklist is Markdown: name the file .md, or remove the boxes",
    r"^\s*(//|/\*)": "remove the comment, or begin it with #",
    r"^ *\t": "indent with spaces: there is a tab here",
    "\N{NO-BREAK SPACE}": "retype the spaces: there is a no-break space here",
}


class Tree:
    """A parser tells it what comes, in order. It refuses too many tasks before the rest is read."""

    def __init__(self, mistakes: Mistakes) -> None:
        self.documents: list[Value] = []
        self._mistakes = mistakes
        self._open: list[tuple[Value, list[Value]]] = []  # each with the items of its parent
        self._items = self.documents
        self._values = 0

    def add(self, value: Value) -> None:
        self._items.append(value)
        self._values += 1
        if len(self._items) > MAX_TASKS:
            raise too_many(self._mistakes.path)
        if self._values > MAX_ITEMS:
            raise too_many(self._mistakes.path, MAX_ITEMS, "values")

    def open(self, line: int) -> Value:
        """Begin a list or a mapping."""
        if len(self._open) == MAX_DEPTH:
            message = f"the backlog is nested deeper than the limit of {MAX_DEPTH} levels"
            self._mistakes.stop(line, message, "flatten it")
        self.add(value := Value(line))
        self._open.append((value, self._items))
        self._items = []
        return value

    def close(self, *, is_list: bool) -> None:
        items = self._items
        value, self._items = self._open.pop()
        value.data = items if is_list else mapping_of(items, self._mistakes, _IF_REPEATED)
        value.size = 1 + sum(each.size for each in items)


def plain(value: Value) -> Any:
    """Without its lines."""
    if isinstance(value.data, dict):
        return {name: plain(each) for name, each in value.data.items()}
    return list(map(plain, value.data)) if isinstance(value.data, list) else value.data


class JsonItem(NamedTuple):
    line: int
    path: tuple[str, ...]  # the names that lead to its list
    data: Any  # numbers are text
    text: str


class JsonItems:
    """The items of a list, of JSON Lines, or of the lists of tasks in an object.

    They are decoded one at a time, since a whole file can take twenty times its size.
    """

    def __init__(self, text: str, mistakes: Mistakes) -> None:
        self._text = text
        self._mistakes = mistakes
        self._at = self._counted_to = self._values = 0
        self._line = 1
        self._has_a_list = False

    def __iter__(self) -> Iterator[JsonItem]:
        is_json_lines = bool(_NEXT_OBJECT.search(self._text))
        while sign := self._next_sign():
            start = self._at
            if sign == "[":  # `gh api --paginate` prints a list for each page
                yield from self._list(())
            elif sign != "{":
                raise json.JSONDecodeError("Expecting an object or a list", self._text, start)
            elif is_json_lines:
                yield self._item(())
            else:
                yield from self._lists_in_object(())
                if not self._has_a_list:
                    self._at = start
                    yield self._only_item()

    def _only_item(self) -> JsonItem:
        item = self._item(())
        if not {"title", "summary", "task"}.intersection(map(str.lower, item.data)):
            remedy = "write a list, or put one under `tasks` or `userStories`"
            self._mistakes.stop(item.line, "this object has no list of tasks, and no title", remedy)
        return item

    def _list(self, path: tuple[str, ...]) -> Iterator[JsonItem]:
        self._has_a_list = True
        for _ in self._members("]"):
            yield self._item(path)

    def _lists_in_object(self, path: tuple[str, ...]) -> Iterator[JsonItem]:
        for _ in self._members("}"):
            if self._next_sign() != '"':
                raise json.JSONDecodeError("Expecting a name in quotes", self._text, self._at)
            name = self._value()
            self._take(":")
            if self._next_sign() == "[" and _LIST_NAME.fullmatch(name):
                yield from self._list((*path, name))
            elif self._next_sign() == "{" and not path:
                yield from self._lists_in_object((name,))
            elif self._next_sign() == "[" and name.lower() == "epics" and not path:
                yield from self._lists_in_epics()
            else:
                self._value()

    def _lists_in_epics(self) -> Iterator[JsonItem]:
        for _ in self._members("]"):
            if self._next_sign() == "{":
                stories = self._lists_in_object(("epics",))
                yield from (each._replace(path=("stories",)) for each in stories)
            else:
                self._value()

    def _members(self, closing: str) -> Iterator[None]:
        """Stops before each member, for the caller to read it."""
        self._at += 1
        if self._next_sign() != closing:
            yield
            while self._next_sign() != closing:
                self._take(",")
                yield
        self._at += 1

    def _item(self, path: tuple[str, ...]) -> JsonItem:
        self._next_sign()
        self._line += self._text.count("\n", self._counted_to, self._at)
        start = self._counted_to = self._at
        return JsonItem(self._line, path, self._value(), self._text[start : self._at])

    def _value(self) -> Any:
        self._values += 1
        if self._values > MAX_ITEMS:
            raise too_many(self._mistakes.path, MAX_ITEMS, "records")
        value, self._at = _DECODER.raw_decode(self._text, self._at)
        return value

    def _take(self, sign: str) -> None:
        if self._next_sign() != sign:
            raise json.JSONDecodeError(f"Expecting '{sign}'", self._text, self._at)
        self._at += 1

    def _next_sign(self) -> str:
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        return self._text[self._at : self._at + 1]


def is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def json_documents(valid_json: str, mistakes: Mistakes, line: int = 1) -> list[Value]:
    tree = Tree(mistakes)
    for found in _TOKEN.finditer(valid_json):
        token = found[0]
        if token == "\n":
            line += 1
        elif token[0] == '"':
            tree.add(Value(line, json.loads(token) if "\\" in token else token[1:-1]))
        elif token in "[{":
            tree.open(line)
        elif token in "]}":
            tree.close(is_list=token == "]")
        else:
            tree.add(Value(line, None if token == "null" else token))
    return tree.documents


def yaml_documents(text: str, mistakes: Mistakes, max_bytes: int = MAX_BYTES) -> list[Value]:
    try:
        return _build(text, mistakes, max_bytes)
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
        lines = text.rstrip().split("\n", marks[-1].line + 1)
        first, last = (min(mark.line + 1, len(lines)) for mark in (marks[0], marks[-1]))
        # For an open quote or a missing colon, the parser gives up only further down.
        line = first if re.search("quoted scalar|simple key", str(error.context)) else last
        message = f"this is not valid YAML or JSON: {error.problem}"
        mistakes.stop(line, message, _remedy(lines[max(0, first - 2) : last][-5:]))
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        mistakes.stop(line, "there is a control character here", "remove it")


def _remedy(nearby_lines: list[str]) -> str:
    for sign, remedy in _LIKELY_CAUSES.items():
        if any(re.search(sign, line) for line in nearby_lines):
            return remedy
    return "check the indentation, and quote a value that holds any of : ? , { } [ ] `"


def _build(text: str, mistakes: Mistakes, max_bytes: int) -> list[Value]:
    tree, parser = Tree(mistakes), _LOADER(text)
    anchors: dict[str, Value] = {}
    size = len(text)  # with aliases expanded
    lines = text.split("\n", MAX_ITEMS) if _ISSUE_NUMBER.search(text) else None
    event: Any
    for event in iter(parser.get_event, None):
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            refuse_a_tag(event, mistakes)
            data = None if is_null(event) else event.value
            tree.add(value := Value(line, data, size=len(event.value) + 1))
            if lines and not event.style:
                _warn_if_cut_short(lines, event.end_mark.line, event.end_mark.column, mistakes)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            value = tree.open(line)
        elif kind is yaml.AliasEvent:
            size += _add_alias(tree, anchors, event.anchor, line, mistakes)
            if size > max_bytes:
                limit = f"{max_bytes // MIB} MiB"
                message = f"with its aliases expanded, the list is over the limit of {limit}"
                mistakes.stop(line, message, "use fewer aliases, or split it")
            continue
        else:
            if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                tree.close(is_list=kind is yaml.SequenceEndEvent)
            continue
        if event.anchor:
            anchors[event.anchor] = value
    return tree.documents


def _add_alias(
    tree: Tree, anchors: dict[str, Value], name: str, line: int, mistakes: Mistakes
) -> int:
    """Return the size of what it stands for."""
    if name not in anchors:
        message = f"the alias *{name} has no anchor above it"
        mistakes.stop(line, message, f"define &{name} first, or quote the value")
    tree.add(Value(line, anchors[name].data, size=anchors[name].size))
    return anchors[name].size


def _warn_if_cut_short(lines: list[str], index: int, column: int, mistakes: Mistakes) -> None:
    """In `- Fix bug #12`, YAML takes the number for a comment."""
    if index < len(lines) and (found := _ISSUE_NUMBER.match(lines[index], column)):
        message = f"from {found[0].strip()} on, this line is a comment"
        mistakes.warn(index + 1, message, "to keep that, put the value in quotes")
