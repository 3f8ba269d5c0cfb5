"""YAML as a tree, by libyaml's parser, which is ten times as fast as PyYAML's own."""

import re
from typing import Any

import yaml

from os_sdlc.backlog.entries import MAX_BYTES
from os_sdlc.backlog.tree import Tree
from os_sdlc.mapfile.document import Value, is_null, refuse_a_tag
from os_sdlc.mapfile.mistakes import Mistakes
from os_sdlc.model import MIB

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ISSUE_NUMBER = re.compile(r" #\d+")
_LIKELY_CAUSES = {
    r"^```": "remove the Markdown fence",
    r"^- \[[ xX]\]": "a checklist is Markdown: name the file .md, or remove the boxes",
    r"^\s*(//|/\*)": "remove the comment, or begin it with #",
    r"^ *\t": "indent with spaces: there is a tab here",
    "\N{NO-BREAK SPACE}": "retype the spaces: there is a no-break space here",
}


def documents_in(text: str, mistakes: Mistakes, max_bytes: int = MAX_BYTES) -> list[Value]:
    try:
        return _build(text, mistakes, max_bytes)
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
        lines = text.rstrip().split("\n")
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
    lines = text.split("\n") if _ISSUE_NUMBER.search(text) else None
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
