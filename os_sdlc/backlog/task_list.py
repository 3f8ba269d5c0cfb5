"""The list of tasks in a handoff. It is a backlog's list, without what could choose a command."""

from os_sdlc.backlog import from_json, from_yaml, links, listed, reading
from os_sdlc.backlog.entries import Entry
from os_sdlc.backlog.fences import last_tasks_block
from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import Value
from os_sdlc.mapfile.mistakes import InvalidMap, Mistakes
from os_sdlc.model import MIB
from os_sdlc.text import one_line

MAX_CHILDREN = 200
_MAX_BYTES = MIB  # with aliases expanded; it is read while the ledger is locked
_FIELDS = ("task", "key", "after", "priority")
_MOST_SHOWN = 10
_TOO_MANY = f"the list is over the limit of {MAX_CHILDREN} tasks", "make fewer and larger tasks"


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
    entries = reading.with_keys(listed.entries_in(documents, mistakes, _FIELDS), mistakes)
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
        if from_json.is_json(block):
            documents = from_json.documents_in(block, mistakes)
        else:
            documents = from_yaml.documents_in(block, mistakes, _MAX_BYTES)
    except Problem as problem:
        if problem.code == "too_large":  # even for a backlog
            mistakes.stop(line, *_TOO_MANY)
        raise
    if not (documents := [each for each in documents if each.data is not None]):
        mistakes.stop(line, "the block is empty", "list the tasks, or if there are none, write []")
    return documents
