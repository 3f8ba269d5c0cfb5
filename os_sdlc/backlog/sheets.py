"""A spreadsheet's CSV as records. `csv.DictReader` would lose the columns that Jira repeats."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from os_sdlc.backlog import forms
from os_sdlc.backlog.entries import MAX_BYTES, MAX_ITEMS, too_many
from os_sdlc.mapfile.document import Mistakes

_LINE = re.compile(r".*\n|.+")
_FILLED_LINE = re.compile(r"(?m)^[^\S\n]*+[^\s,;].*|^[,;\t ]++[^\s,;].*")
_ROWS_ABOVE = 30  # how far down a header is looked for
_LONGEST_HEADER = 100_000
_NO_DELIMITER = "\x1f"  # with only one column, a comma is part of the title
_FORMULA_GUARD = re.compile(r"\A'(?=[-+=@>])")  # an export adds it, so that Excel runs nothing


class Header(NamedTuple):
    start: int
    delimiter: str
    known: int  # how many of its columns we read
    columns: int


def header_in(text: str, end: int) -> Header | None:
    """The row before `end` that looks most like one. A title or a `sep=` line may be above it."""
    declared = re.match(r'(?i)"?sep=([^\w\s"])', text)
    found = []
    for line in islice(_FILLED_LINE.finditer(text, 0, end), _ROWS_ABOVE):
        for delimiter in (*(declared[1] if declared else ""), ",", ";", "\t"):
            [cells] = csv.reader([line[0][:_LONGEST_HEADER]], delimiter=delimiter)
            titles = (each for each in cells if not each.startswith(("#", "- ")))
            names = set(map(forms.folded, titles)) - {""}
            if names.intersection(forms.TITLES):
                between = delimiter if len(cells) > 1 else _NO_DELIMITER
                found.append(Header(line.start(), between, len(names & forms.FIELDS), len(names)))
    return max(found, key=_likeness, default=None)


def _likeness(header: Header) -> tuple[bool, ...]:
    return header.known > 1, header.columns > 1, header.delimiter != _NO_DELIMITER


def records_in(text: str, header: Header, mistakes: Mistakes) -> Iterator[tuple[int, forms.Record]]:
    """Each with its line. A column that is repeated gives a list."""
    rows = _rows(text, header, mistakes)
    _, heading = next(rows)
    names = [forms.folded(each) for each in heading]
    for line, cells in rows:
        if any(cells[len(names) :]):
            message = f"this row has {len(cells)} cells, and the header has {len(names)}"
            mistakes.stop(
                line, message, f"put quotes around a cell that holds {header.delimiter!r}"
            )
        if cells in (heading, ["```"]):  # a second export begins, or a pasted one ends
            continue
        columns: dict[str, list[str]] = {name: [] for name in names}
        for name, cell in zip(names, cells, strict=False):
            if cell:
                columns[name].append(_FORMULA_GUARD.sub("", cell))
        yield line, {name: each if each[1:] else "".join(each) for name, each in columns.items()}


def _rows(text: str, header: Header, mistakes: Mistakes) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_BYTES)
    lines = (each[0] for each in _LINE.finditer(text, header.start))
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    first = line = text.count("\n", 0, header.start) + 1
    try:
        for count, row in enumerate(reader):
            if count > MAX_ITEMS:
                raise too_many(mistakes.path, MAX_ITEMS, "rows")
            if any(cells := [each.strip() for each in row]):
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        message = f"a quote in this row is not closed where its cell ends ({error})"
        mistakes.stop(line, message, 'close it, and write "" for a quote inside a cell')
