"""Our own form of a task, in a list or a sheet: a text, or an object with `task`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from os_sdlc.backlog.entries import key_error
from os_sdlc.errors import instead_of
from os_sdlc.mapfile.document import Mistakes, Value
from os_sdlc.mapfile.fields import Fields
from os_sdlc.model.starting import Entry
from os_sdlc.text import one_line

FIELDS = ("task", "key", "after", "priority", "map", "set")
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(\.0*)?")


def items_in(documents: list[Value], mistakes: Mistakes, hint: str = "") -> list[Value]:
    """Those of the one list that the documents must be. `hint` ends the remedy if they aren't."""
    documents = [each for each in documents if each.data is not None]
    if not documents:
        mistakes.stop(1, "the backlog is empty", "write each task as `- Add CSV export`")
    if len(documents) > 1:
        mistakes.stop(documents[1].line, "a second YAML document starts here", "remove the ---")
    if not isinstance(items := documents[0].data, list):
        remedy = f"begin each task with `- `, with no key above them{hint}"
        mistakes.stop(documents[0].line, "this must be a list of tasks", remedy)
    return items


def entry_of(item: Value, mistakes: Mistakes, allowed: Sequence[str] = FIELDS) -> Entry | None:
    if isinstance(item.data, list):
        remedy = "remove the extra dash, or quote a text that begins with ["
        mistakes.add(item.line, "a task must be a text or a mapping, not a list", remedy)
        return None
    if not isinstance(item.data, dict):
        return Entry(item.line, (item.data or "").strip())
    fields = Fields(item, "a task", mistakes)
    if len(fields.entries) == 1 and (name := next(iter(fields.entries))) not in FIELDS:
        remedy = f"quote a text that holds a colon; for a field, use {instead_of(name, allowed)}"
        fields.report(name, f"unknown key '{one_line(name, 60)}' in a task", remedy)
        return None
    fields.allow(allowed, elsewhere=FIELDS)
    variables = fields.mapping("set", "set").entries if "set" in fields else {}
    return Entry(
        item.line,
        fields.word("task") or "",
        _key(fields),
        _after(fields),
        _priority(fields),
        fields.word("map"),
        {name: fields.mapping("set", "set").text(name) or "" for name in variables},
        {name: value.key_line for name, value in fields.entries.items()},
    )


def in_row(
    row: Mapping[str, Any], line: int, mistakes: Mistakes
) -> tuple[Entry | None, Mapping[str, Any]]:
    """What our own columns say, if the sheet has any; and the row for the reader of records."""
    ours = row.keys() & {"key", "after", "map", "set"}
    if row.keys() & {"id", "issueid", "taskid", "issuekey"}:  # then `after` names those ids
        ours -= {"key", "after"}
    if not (ours and "task" in row):
        return None, row
    if not str(row.get("priority", ""))[:1].isalpha():  # High means the same in every sheet
        ours.add("priority")
    cells = {}
    for name in filter(row.get, sorted(ours)):
        parts = row[name] if isinstance(row[name], list) else [row[name]]  # a repeated column
        data = _vars("\n".join(parts), line, mistakes) if name == "set" else ",".join(parts)
        cells[name] = Value(line, data, line)
    own = entry_of(Value(line, {"task": Value(line, "", line), **cells}), mistakes)
    return own, {name: cell for name, cell in row.items() if name not in ours - {"key"}}


def _vars(cell: str, line: int, mistakes: Mistakes) -> dict[str, Value]:
    """One on each line, since a value may hold a comma or a semicolon."""
    found = {}
    for each in filter(str.strip, cell.split("\n")):
        name, equals, value = each.partition("=")
        if equals:
            found[name.strip()] = Value(line, value.strip(), line)
        else:
            message = f"'{one_line(each, 60)}' under set is not name=value"
            mistakes.add(line, message, "write one such as check=pytest on each line of the cell")
    return found


def _key(fields: Fields) -> str:
    key = fields.word("key") or ""
    if key and (trouble := key_error(key)):
        fields.report("key", f"the key '{one_line(key, 60)}' {trouble}", "use one such as csv-2")
    return key


def _after(fields: Fields) -> list[tuple[str, int]] | None:
    written = fields.entries.get("after")
    if written is None or written.data is None:
        return None
    found = []
    for each in written.data if isinstance(written.data, list) else [written]:
        if isinstance(each.data, str):
            found += [(name.strip(), each.line) for name in each.data.split(",") if name.strip()]
        else:
            fields.mistakes.add(each.line, "after takes ids and keys", "write `after: [one, two]`")
    return found


def _priority(fields: Fields) -> int | None:
    word = fields.word("priority")
    if word is None or whole_number(word) is not None:
        return whole_number(word)
    message = f"priority is '{one_line(word, 60)}', not a whole number of up to 18 digits"
    fields.report("priority", message, "write one such as `priority: 2`; higher goes first")
    return None


def whole_number(word: str | None) -> int | None:
    found = _WHOLE_NUMBER.fullmatch(word or "")
    return int(found[1]) if found else None
