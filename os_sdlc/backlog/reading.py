"""From a backlog's bytes to its tasks, each with a key."""

import json
import os
import re

from os_sdlc.backlog import from_json, from_yaml, listed, markdown
from os_sdlc.backlog.entries import Entry
from os_sdlc.backlog.keys import key_from
from os_sdlc.mapfile.mistakes import Mistakes
from os_sdlc.model import MAX_TEXT_BYTES

# After such a line, an indented checklist may be part of a task's text.
_OPENS_YAML_TEXT = re.compile(r"\s*(?:-\s+)?(?:task|body):(?:\s|$)|\s*-\s+[|>][-+\d]*\s*$")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")  # as a program that prints for a terminal writes it


def read(data: bytes, mistakes: Mistakes) -> list[Entry]:
    """Raises only if nothing more can be checked. Other problems are left in `mistakes`."""
    text = _decoded(data, mistakes)
    if _is_markdown(mistakes.path, text):
        entries = markdown.entries_in(text, mistakes)
    else:
        parser = from_json if from_json.is_json(text) else from_yaml
        entries = listed.entries_in(parser.documents_in(text, mistakes), mistakes)
    return with_keys(entries, mistakes)


def with_keys(entries: list[Entry], mistakes: Mistakes) -> list[Entry]:
    """Give a key to each that has none, and report those that are blank or repeated."""
    keyed: dict[str, Entry] = {}
    for each in entries:
        _check_text(each, mistakes)
        key = each.key or key_from(each.task)
        if key not in keyed:
            keyed[key] = each if each.key else each._replace(key=key)
        elif each.key:
            message = f"the key '{key}' is repeated (first on line {keyed[key].line_of('key')})"
            mistakes.add(each.line_of("key"), message, "rename or remove one of them")
        elif each.task:
            message = f"this task is repeated (first on line {keyed[key].line})"
            mistakes.add(each.line, message, "remove one, or word them so that they differ")
    return list(keyed.values())


def _decoded(data: bytes, mistakes: Mistakes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        mistakes.stop(line, "the backlog is not UTF-8 or UTF-16 text", "save it as UTF-8")
    return _COLOUR_CODE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def _is_markdown(path: str, text: str) -> bool:
    """By the file's name, or if that doesn't say, by its text."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".md", ".markdown", ".yaml", ".yml", ".json"):
        return suffix in (".md", ".markdown")
    in_yaml_text = False
    for line in text.split("\n"):
        if markdown.ITEM.match(line) and not (in_yaml_text and line[0].isspace()):
            return True
        in_yaml_text = in_yaml_text or bool(_OPENS_YAML_TEXT.match(line))
    return False


def _check_text(entry: Entry, mistakes: Mistakes) -> None:
    if not entry.task:
        mistakes.add(entry.line_of("task"), "the task is blank", "say what is to be done")
    elif len(entry.task.encode(errors="replace")) > MAX_TEXT_BYTES:
        remedy = "shorten it; bulk can go in a file that it names"
        mistakes.add(entry.line_of("task"), "the task is over the limit of 8 MiB", remedy)
