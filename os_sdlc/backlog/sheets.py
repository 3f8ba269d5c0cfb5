"""A spreadsheet's CSV as records. `csv.DictReader` would lose the columns that Jira repeats."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from os_sdlc.backlog import forms
from os_sdlc.backlog.entries import MAX_BYTES, MAX_ITEMS, too_many
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.model.starting import Entry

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
    lines = list(islice(_FILLED_LINE.finditer(text, 0, end), _ROWS_ABOVE))
    tables = {
        delimiter: [
            next(csv.reader([each[0][:_LONGEST_HEADER]], delimiter=delimiter)) for each in lines
        ]
        for delimiter in (*(declared[1] if declared else ""), ",", ";", "\t")
    }
    found: list[Header] = []
    for (index, line), (delimiter, rows) in product(enumerate(lines), tables.items()):
        cells, start = rows[index], line.start()
        titles = (each for each in cells if not each.startswith(("#", "- ")))
        names = set(map(forms.folded, titles)) - {""}
        if names.isdisjoint(forms.TITLES):
            continue
        # A row of data, such as `Set up CI,Task,Done`, may hold the names of columns too.
        is_data = any(_is_as_wide(each, cells) for each in rows[:index])
        all_known = names <= forms.FIELDS
        if found and found[0].start < start:
            heads_a_table = all_known or any(below[1:] for below in rows[index + 1 : index + 2])
            is_data |= not heads_a_table or text.count('"', 0, start) % 2 == 1  # or it is in a cell
        elif all_known:
            is_data = False  # the line above is a title with a comma in it
        if not is_data:
            between = delimiter if len(cells) > 1 else _NO_DELIMITER
            found.append(Header(start, between, len(names & forms.FIELDS), len(names)))
    return max(found, key=_likeness, default=None)


def _is_as_wide(row: list[str], other: list[str]) -> bool:
    """A spreadsheet pads a title with empty cells, so those don't count."""
    filled, others = ([n for n, cell in enumerate(each) if cell.strip()] for each in (row, other))
    return len(filled) > max(1, len(others) / 2) and filled[-1] >= others[-1]


def _likeness(header: Header) -> tuple[bool, ...]:
    return header.known > 1, header.columns > 1, header.delimiter != _NO_DELIMITER


def lines_above(text: str, header: Header) -> Iterator[Entry]:
    for each in _FILLED_LINE.finditer(text, 0, header.start):
        if not re.match(r'(?i)"?sep=|```', each[0]):
            yield Entry(text.count("\n", 0, each.start()) + 1, each[0].strip(",;"))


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
