"""From a backlog's bytes, or the list in a handoff, to its tasks, each with a key."""

import json
import os
import re

from os_sdlc.backlog import links, markdown, records, tree
from os_sdlc.backlog.entries import key_from
from os_sdlc.backlog.markdown import last_tasks_block
from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import InvalidMap, Mistakes, Value
from os_sdlc.model.starting import Entry
from os_sdlc.text import MAX_TEXT_BYTES, MIB, one_line

# After such a line, an indented checklist may be part of a task's text.
_OPENS_YAML_TEXT = re.compile(r"\s*(?:-\s+)?(?:task|body):(?:\s|$)|\s*-\s+[|>][-+\d]*\s*$")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")  # as a program that prints for a terminal writes it

MAX_CHILDREN = 200
_MAX_BYTES = MIB  # with aliases expanded; it is read while the ledger is locked
_FIELDS = ("task", "key", "after", "priority")
_MOST_SHOWN = 10
_TOO_MANY = f"the list is over the limit of {MAX_CHILDREN} tasks", "make fewer and larger tasks"


def read(data: bytes, mistakes: Mistakes) -> list[Entry]:
    """Raises only if nothing more can be checked. Other problems are left in `mistakes`."""
    text = _decoded(data, mistakes)
    if _is_markdown(mistakes.path, text):
        entries = markdown.entries_in(text, mistakes)
    else:
        parse = tree.json_documents if tree.is_json(text) else tree.yaml_documents
        entries = records.entries_in(parse(text, mistakes), mistakes)
    return with_keys(entries, mistakes)


def with_keys(entries: list[Entry], mistakes: Mistakes) -> list[Entry]:
    """Give a key to each that has none, and report those that are blank or repeated."""
    keyed: dict[str, Entry] = {}
    for each in entries:
        _check_text(each, mistakes)
        key = each.key or key_from(each.text)
        if key not in keyed:
            keyed[key] = each if each.key else each._replace(key=key)
        elif each.key:
            message = f"the key '{key}' is repeated (first on line {keyed[key].line_of('key')})"
            mistakes.add(each.line_of("key"), message, "rename or remove one of them")
        elif each.text:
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
    if not entry.text:
        mistakes.add(entry.line_of("task"), "the task is blank", "say what is to be done")
    elif len(entry.text.encode(errors="replace")) > MAX_TEXT_BYTES:
        remedy = "shorten it; bulk can go in a file that it names"
        mistakes.add(entry.line_of("task"), "the task is over the limit of 8 MiB", remedy)


def tasks_in(handoff: str) -> list[Entry] | None:
    """Those of its last block marked `tasks`; None if it has none. Raises if that is bad."""
    mistakes = Mistakes("handoff")
    text = handoff.replace("\r\n", "\n").replace("\r", "\n")
    try:
        block = last_tasks_block(text, mistakes)
        return None if block is None else _entries(block, mistakes)
    except InvalidMap as invalid:
        shown = invalid.mistakes[:_MOST_SHOWN]
        message = "; ".join(f"line {each.line}: {one_line(each.message)}" for each in shown)
        remedy = "; ".join(dict.fromkeys(one_line(each.remedy) for each in shown))
        raise Problem("invalid_tasks", message, remedy) from None


def _entries(block: str, mistakes: Mistakes) -> list[Entry]:
    documents = _documents(block, mistakes)
    items = documents[0].data
    if isinstance(items, list) and len(items) > MAX_CHILDREN:
        mistakes.stop(items[MAX_CHILDREN].line, *_TOO_MANY)
    entries = with_keys(records.entries_in(documents, mistakes, _FIELDS), mistakes)
    links.check_links(entries, None, mistakes)
    for each in mistakes.warnings:  # nobody would read one, and a task would lose its words
        mistakes.add(each.line, each.message, each.remedy)
    mistakes.raise_any()
    return entries


def _documents(block: str, mistakes: Mistakes) -> list[Value]:
    line = len(block) - len(block.lstrip("\n"))  # the opening fence's
    if len(block.lstrip("\n").encode(errors="replace")) > _MAX_BYTES:
        remedy = "shorten it; bulk can go in a file that a task names"
        mistakes.stop(line, "the list is over the limit of 1 MiB", remedy)
    try:
        if tree.is_json(block):
            documents = tree.json_documents(block, mistakes)
        else:
            documents = tree.yaml_documents(block, mistakes, _MAX_BYTES)
    except Problem as problem:
        if problem.code == "too_large":  # even for a backlog
            mistakes.stop(line, *_TOO_MANY)
        raise
    if not (documents := [each for each in documents if each.data is not None]):
        mistakes.stop(line, "the block is empty", "list the tasks, or if there are none, write []")
    return documents
