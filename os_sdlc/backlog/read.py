"""From a backlog's bytes, or the list in a handoff, to its tasks, each with a key."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from os_sdlc.backlog import checklist, forms, links, own_form, sheets, task_files, tree
from os_sdlc.backlog.entries import BOX, Listing, decoded, key_from
from os_sdlc.backlog.markdown import last_tasks_block
from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import InvalidMap, Mistakes, Value
from os_sdlc.model.starting import Entry
from os_sdlc.text import MAX_TEXT_BYTES, MIB, one_line

_LISTS = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_SHEETS = (".csv", ".tsv")
_BOX = re.compile(rf"(?m)^[^\S\n]*+{BOX}")
_OUTER_BOX = re.compile(rf"(?m)^{BOX}")
# After such a line, an indented checklist may be part of a task's text.
_OPENS_YAML_TEXT = re.compile(r"(?m)^[ \t]*+(?:(?:- ++)?(?:task|body):\s|- ++[|>][-+\d]*+ *+$)")
_OPENS_A_LIST = re.compile(rf"(?m)^[ \t]*+(?:- |[\[{{]|{BOX})")
_BRANCH = re.compile(r'(?i)"branch_?name"\s*:\s*("(?:[^"\\\n]|\\["\\/]|\\u[0-9a-f]{4})*+")')
_SIGNS_OF_A_RECORD = {"title", "summary", "id", "number", "iid"}

MAX_CHILDREN = 200
_MAX_BYTES = MIB  # with aliases expanded; it is read while the ledger is locked
_FIELDS = ("task", "key", "after", "priority")
_MOST_SHOWN = 10
_TOO_MANY = f"the list is over the limit of {MAX_CHILDREN} tasks", "make fewer and larger tasks"


def read(data: bytes, listing: Listing) -> None:
    """Raises only if nothing more can be checked. Other problems are left in its `mistakes`.

    The name's ending gives the form, or if that doesn't say, the text does.
    """
    text = decoded(data, listing.mistakes)
    suffix = os.path.splitext(listing.mistakes.path)[1].lower()
    if suffix in _LISTS:
        _read_list(text, listing)
    elif suffix in _SHEETS:
        _read_sheet(text, sheets.header_in(text, len(text)), listing)
    elif (front := task_files.front_matter(text, listing.mistakes)) and front.has_a_title:
        task_files.read_task(text, front, listing, listing.mistakes)
    elif suffix not in task_files.SUFFIXES and (header := _header_of_a_sheet(text)):
        _read_sheet(text, header, listing)
    elif suffix in task_files.SUFFIXES or _has_a_checklist(text):
        has_fields = front and not _BOX.search(front.fields)
        first_line = text.count("\n", 0, front.end) + 2 if front and has_fields else 1
        checklist.read_checklist(text, listing, first_line)
    else:
        _read_list(text, listing)


def read_issues(
    issues: Iterable[Mapping[str, Any]], refused: Mapping[int, str], listing: Listing
) -> None:
    """Issues as `gh` gives them. `refused` says, by number, why some are not to be started."""
    for issue in issues:
        record, number = forms.record_of(issue), issue["number"]
        if number in refused:
            forms.refuse_issue(record, number, refused[number], listing)
        else:
            forms.read_record(record, number, forms.GITHUB, listing)


def _header_of_a_sheet(text: str) -> sheets.Header | None:
    """A cell may hold a checklist, but no list begins above the header."""
    first = _OPENS_A_LIST.search(text)
    if not (header := sheets.header_in(text, first.start() if first else len(text))):
        return None
    # The word "Summary" may as well be a line of prose.
    signs = (header.columns > 1, not text[: header.start].strip(), not first)
    return header if header.known > 1 or sum(signs) > 1 else None


def _has_a_checklist(text: str) -> bool:
    if not (first := _BOX.search(text)):
        return False
    return not _OPENS_YAML_TEXT.search(text, 0, first.start()) or bool(_OUTER_BOX.search(text))


def _read_sheet(text: str, header: sheets.Header | None, listing: Listing) -> None:
    if not header:
        remedy = "begin with a header that has one; commas, semicolons or tabs part the columns"
        listing.mistakes.stop(1, "no column is named Title or Summary", remedy)
    for above in sheets.lines_above(text, header):
        listing.skip(above, "above the header")
    for line, record in sheets.records_in(text, header, listing.mistakes):
        own, others = own_form.in_row(record, line, listing.mistakes)
        forms.read_record(others, line, forms.form_of(others, forms.SHEET), listing, own=own)


def _read_list(text: str, listing: Listing) -> None:
    mistakes = listing.mistakes
    if opening := re.match(r"\s*+([\[{])", text):
        try:
            _read_json(text, listing)
            return
        except json.JSONDecodeError as error:
            if opening[1] == "{":
                remedy = (
                    "correct it here or above; JSON has no comments, and no comma before ] or }"
                )
                mistakes.stop(error.lineno, f"this is not valid JSON: {error.msg}", remedy)
            listing.clear()  # YAML takes more, such as single quotes
        except RecursionError:
            listing.clear()  # YAML says where it is nested too deeply
    hint = "; in Markdown, with `- [ ] `; a CSV file needs the column Title"
    for item in own_form.items_in(tree.yaml_documents(text, mistakes), mistakes, hint):
        if isinstance(item.data, dict) and _is_a_record(item.data):
            record = forms.record_of(tree.plain(item))
            forms.read_record(record, item.line, forms.form_of(record), listing)
        else:
            _add_own(item, listing)


def _read_json(text: str, listing: Listing) -> None:
    branch = _BRANCH.search(text)  # it may come after the stories
    for item in tree.JsonItems(text, listing.mistakes):
        if not (isinstance(item.data, dict) and _is_a_record(item.data, bool(item.path))):
            _add_own(tree.json_documents(item.text, listing.mistakes, item.line)[0], listing)
            continue
        record, form, scope = forms.record_of(item.data), forms.PLAIN, ""
        if isinstance(content := record.get("content"), dict):  # an item of a GitHub project
            record = {**record, **forms.record_of(content)}
        *tags, name = item.path or ("",)
        if forms.folded(name) == "tasks":  # Task Master itself moves untagged ones to `master`
            form, scope = forms.TASK_MASTER, tags[0] if tags else "master"
        elif name and branch:
            scope = json.loads(branch[1], strict=False)
        else:
            form = forms.form_of(record)
        forms.read_record(record, item.line, form, listing, scope)


def _is_a_record(fields: Mapping[str, object], is_in_a_named_list: bool = False) -> bool:
    """Whether another tool wrote it."""
    has_a_sign = "_type" in fields or not _SIGNS_OF_A_RECORD.isdisjoint(map(forms.folded, fields))
    return "task" not in fields and (has_a_sign or is_in_a_named_list)


def _add_own(item: Value, listing: Listing) -> None:
    listing.add(own_form.entry_of(item, listing.mistakes))


def with_keys(entries: list[Entry], mistakes: Mistakes) -> list[Entry]:
    """Give a key to each that has none, and report those that are blank or repeated."""
    keyed: dict[str, Entry] = {}
    for each in entries:
        _check_text(each, mistakes)
        key = each.key or key_from(each.text)
        if not (first := keyed.get(key)):
            keyed[key] = each if each.key else each._replace(key=key)
            continue
        where = f"in {first.file}" if first.file else f"on line {first.line_of('key')}"
        if each.key:
            message = f"the key '{key}' is repeated (first {where})"
            mistakes.add(each.line_of("key"), message, "rename or remove one of them", each.file)
        elif each.text:
            remedy = "remove one, or word them so that they differ"
            mistakes.add(each.line, f"this task is repeated (first {where})", remedy, each.file)
    return list(keyed.values())


def _check_text(entry: Entry, mistakes: Mistakes) -> None:
    line = entry.line_of("task")
    if not entry.text:
        mistakes.add(line, "the task is blank", "say what is to be done", entry.file)
    elif len(entry.text.encode(errors="replace")) > MAX_TEXT_BYTES:
        remedy = "shorten it; bulk can go in a file that it names"
        mistakes.add(line, "the task is over the limit of 8 MiB", remedy, entry.file)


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
    written = (
        own_form.entry_of(each, mistakes, _FIELDS)
        for each in own_form.items_in(documents, mistakes)
    )
    entries = with_keys([each for each in written if each], mistakes)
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
