"""The tasks of a Markdown checklist, with their headings and their order.

This is more forgiving than CommonMark, where `-[ ] task` and an indented list are not checklists.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from os_sdlc.backlog.entries import (
    BOX,
    BULLET,
    DONE,
    MAX_ITEMS,
    NOT_A_TASK,
    UNDER,
    Listing,
    key_from,
    too_many,
)
from os_sdlc.mapfile.document import MAX_DEPTH, Mistakes
from os_sdlc.model.starting import Blocker, Entry

CRITERIA = r"(?:acceptance criteria|success criteria|definition of done)"

_ITEM = re.compile(rf"\s*+{BOX}(?P<star>\\?\*(?=[\s\d]))?(?P<text>.*)")
_LISTED = re.compile(rf"\s*+{BULLET}[\s\[]")
_STRAY_BOX = re.compile(rf"[^`]*(?:\[ \\?\]|☐)\s+\S|\s*+{BULLET}\s*\[[^\d\sP]\]\s")
_RUNS_ON = re.compile(r"\s*+[\w(`].*(?<!:)")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d{1,9}[.)])\s+)?(`{3,}(?!.*`)|~{3,})")
_HEADING = re.compile(r"\s*+(#{1,6})(?:\s+|(?<=##)(?=\w))(.*)")  # but `#word` is a tag
_UNDERLINE = re.compile(r"\s*+(?:={3,}|-{3,})")
_BOLD_LINE = re.compile(r"\s*+(?:\*\*|__)([^*]+)(?:\*\*|__):?")
_EMPHASIS = re.compile(r"\*\*|__|</?(?:details|summary|b|strong)>")
_CRITERIA_LABEL = re.compile(
    r"(?i)[\W_]*+(?:(?:phase |task |step )?[\d.]++\W*+|overall |final )?"
    rf"{CRITERIA}(?: for .*| \(.*| checklist)?[\W_]*"
)
_SUBTITLE = re.compile(r"(?::| [^\w\s&/+]) .*")
_NUMBER = r"(?:T-?\d++[a-z]?\b|\d++(?:(?:\.\d++)++[a-z]?[.):]?|\\?[.):])(?=[\s*]))"
_STAGE = (
    r"(?:(?i:phase|task|step)[\s#-]*+\d[\d.]*+|(?i:final phase\b)"
    r"|(?i:phase) (?:[IVX]++|[A-Z]|(?i:one|two|three|four|five|six|seven|eight|nine|ten))\b)"
)
_ORNAMENT = r"(?:\[P\]|:\w++:|\d\ufe0f?\u20e3|[^\w#]|_)*+"
_NUMBERED = re.compile(rf"{_ORNAMENT}(?:{_NUMBER}|{_STAGE})")
# As in `Phase 1 Setup`. A sentence about a phase is longer, or has a verb or a full stop.
_NAME = r"(?=[A-Z])(?:(?!(?:is|are|was|were|has|have|will|can|must|should)\b)[\w&/+()'-]++ ?){1,5}$"
_STAGE_LINE = re.compile(rf"{_ORNAMENT}{_STAGE}\s*+(?:(?![\w,'])|{_NAME})")
_KIND_OF_STAGE = re.compile("phase|task|step")
_ORDERED = re.compile(r"\s*+\d{1,9}[.)]\s")
_LINE_BELOW = re.compile(r"(?:[^\S\n]*+\n)++(.*)")
_STRUCK = re.compile(
    rf"(?:{_NUMBER}|\[\w+\]|[\s*])*+(?:~~(?:(?!~~).)++~~|<(s|del)>.+</\1>)[\s*]*+(?![\w`])"
)
_OPENS_A_COMMENT = re.compile(r"`[^`]*+`|<!--.*?-->|%%.*?%%|(<!--|%%)")  # `%%` is Obsidian's
_NEXT_MARK = {
    "<!--": re.compile("(-->)|<!--"),
    "%%": re.compile(r"(?m)^[ \t]*+(%%)[ \t]*+$|%%([ \t]*+$)?"),  # alone, or at a line's end
}
_STEP_ID = re.compile(r"\bT\d+")
_TAB = 4
_NESTING = 2  # an item that is indented by less is only out of line
_BOLD_LEVEL = 7  # a bold line is a heading below `######`; with no number, it is one lower still
_ORDERED_LEVEL = 9  # `1. Database`, if the boxes below it are not indented
_BULLET_LEVEL = 10
_LONGEST_HEADING = 200  # each task under it gets a copy
_MOST_LINKS = 2_500  # between one stage and the next


class _Line(NamedTuple):
    number: int
    text: str
    indent: int
    end: int  # where it ends in the file's text
    is_code: bool = False


class _Item(NamedTuple):
    first: _Line
    title: str
    skipped: str | None  # why, if its own marks say so
    checked: bool
    under: list[_Line]

    def holds(self, line: _Line) -> bool:
        deeper = line.indent - self.first.indent
        if line.is_code or not line.text or deeper >= _NESTING:
            return True
        return deeper > 0 and not _ITEM.match(line.text)

    def task(self) -> str:
        indents = (each.indent for each in self.under if each.text)
        margin = min((each for each in indents if each > self.first.indent), default=0)
        return "\n".join([self.title, *(_dedented(each, margin) for each in self.under)]).strip()


class _Place(NamedTuple):
    """Where an item or a section stands in a sequence. Those of one stage go side by side."""

    stage: int
    line: int


@dataclass
class _Sequence:
    """What is in order, in the whole file or in one numbered section."""

    places: tuple[_Place, ...] = ()  # of that section, and of those around it
    stage: int = 0
    company: object = None  # what the next must have in common with the last, to join its stage
    step_ids: set[str] = field(default_factory=set)

    def place(self, line: int, title: str, company: object) -> tuple[_Place, ...]:
        ids = _STEP_ID.findall(title)  # as in `T013 [P] Add it (depends on T012)`
        if company is None or company != self.company or self.step_ids.intersection(ids[1:]):
            self.stage, self.step_ids = line, set()
        self.company = company
        self.step_ids.update(ids[:1])
        return (*self.places, _Place(self.stage, line))


class _Section(NamedTuple):
    """A heading, a bullet with no box, or a skipped item that has others under it."""

    line: int
    level: float  # a bold phase may stand between two levels of headings
    titles: tuple[str, ...]
    sequence: _Sequence
    skipped: str | None = None  # why all of its items are
    margin: int = 0  # a bullet's ends at a line that is indented by less


class _Step(NamedTuple):
    key: str
    places: tuple[_Place, ...]


def read_checklist(text: str, listing: Listing, first_line: int) -> None:
    reader = _Reader(listing, text)
    lines = _visible_lines(text, first_line, listing.mistakes)
    reader.read(lines, _Section(0, 0, (), _Sequence()), depth=0)
    if not (listing.entries or listing.skipped):
        listing.mistakes.stop(
            1, "the backlog has no checklist item", "begin each task with `- [ ] `"
        )
    waits: dict[str, Sequence[Blocker]] = {}
    _put_in_order(reader.steps, 0, [], waits)
    listing.entries = [each._replace(blockers=waits.get(each.key, ())) for each in listing.entries]


class _Reader:
    def __init__(self, listing: Listing, text: str) -> None:
        self.steps: list[_Step] = []
        self._listing = listing
        self._text = text
        self._marks_parallel = "[P]" in text
        # The levels at which a section has opened since the last item. Two numbered lines in a row
        # are an overview or a list of notes, and the second is not the heading of what follows.
        self._empty: set[float] = set()
        self._keys: set[str] = set()
        self._texts: Counter[str] = Counter()  # by the key of a task's whole text
        self._seen: set[str] = set()  # the keys of the items' own texts
        self._passed: dict[str, set[str]] = {}  # skipped texts by title, to be hashed at need

    def read(self, lines: Iterable[_Line], outer: _Section, depth: int) -> None:
        sections, above, criteria = [outer], None, _Criteria()
        task = None  # the open item just above
        for each in _items_among(lines):
            line = each.first if isinstance(each, _Item) else each
            while line.indent < sections[-1].margin and line.text and not line.is_code:
                sections.pop()
            if isinstance(each, _Item):
                skipped = NOT_A_TASK if criteria.hold(each.first) else sections[-1].skipped
                self._take(each, sections[-1], skipped or each.skipped, depth)
                self._empty.clear()
                above, task = None, None if skipped or each.skipped else each
                continue
            heading = None if each.is_code else _heading(each, above)
            self._warn_if_lost(each, None if heading else task)
            task = None
            if each.is_code or not each.text:
                above = None
            elif heading:
                level = self._level_of(each, *heading, sections)
                while sections[-1].level >= level and sections[-1] is not outer:
                    sections.pop()
                if criteria.is_bare and level > _BOLD_LEVEL:  # it has labels of its own
                    sections.append(sections[-1]._replace(level=_BOLD_LEVEL, skipped=NOT_A_TASK))
                sections.append(self._section(each.number, level, heading[1], sections[-1]))
                self._empty = {level}
                above, criteria = each if each.text[0].isalpha() else None, _Criteria()
            else:
                criteria.see(each)
                is_listed = _LISTED.match(each.text)
                above = None if is_listed or _UNDERLINE.match(each.text) else each
                if is_listed and len(sections) < MAX_DEPTH:
                    self._open_bullet(each, sections)

    def _level_of(self, line: _Line, level: int, title: str, sections: list[_Section]) -> float:
        """A stage that is only a bold or a plain line outranks a heading right below it."""
        if level != _BOLD_LEVEL:
            return level
        kind = _KIND_OF_STAGE.findall(title.lower())[:1]
        for each in sections:
            if each.level % 1 and _KIND_OF_STAGE.findall(each.titles[-1].lower())[:1] == kind:
                return each.level
        below = None if level in self._empty else _HEADING.match(self._below(line))
        around = max(each.level for each in sections if each.level < _BOLD_LEVEL)
        return len(below[1]) - 0.5 if below and len(below[1]) > around else level

    def _open_bullet(self, line: _Line, sections: list[_Section]) -> None:
        level, margin = _BULLET_LEVEL, line.indent + _NESTING
        if _ORDERED.match(line.text):
            follows_one = (sections[-1].level, sections[-1].margin) == (_ORDERED_LEVEL, line.indent)
            if follows_one:
                sections.pop()
            below = self._below(line)
            has_boxes = _ITEM.match(below) and not _ORDERED.match(below)
            is_flat = has_boxes and _indent_of(below) == line.indent
            if follows_one or (is_flat and _ORDERED_LEVEL not in self._empty):
                level, margin = _ORDERED_LEVEL, line.indent
            self._empty.add(_ORDERED_LEVEL)
        title = _EMPHASIS.sub("", line.text).strip("-*+•: \t")
        sections.append(
            self._section(line.number, level, title, sections[-1])._replace(margin=margin)
        )

    def _below(self, line: _Line) -> str:
        """The next line that is not blank."""
        found = _LINE_BELOW.match(self._text, line.end)
        return found[1] if found else ""

    def _warn_if_lost(self, line: _Line, task: _Item | None) -> None:
        warn = self._listing.mistakes.warn
        is_touching = task and (not task.under or task.under[-1].text)
        goes_on = _FENCE.match(line.text) or (is_touching and _RUNS_ON.fullmatch(line.text))
        if not line.is_code and _STRAY_BOX.match(line.text):
            warn(line.number, "this is not a task", "begin the line with `- [ ] `")
        elif task and goes_on and not _LISTED.match(line.text):
            warn(line.number, "this is left out of the task above", "to keep it, indent it")

    def _section(self, line: int, level: float, title: str, outer: _Section) -> _Section:
        title, sequence = title[:_LONGEST_HEADING], outer.sequence
        labels = (title, _SUBTITLE.sub("", title))
        skipped = NOT_A_TASK if any(map(_CRITERIA_LABEL.fullmatch, labels)) else outer.skipped
        if _NUMBERED.match(title) and not skipped:
            company = ("sections", outer.line) if "[P]" in title else None
            sequence = _Sequence(sequence.place(line, title, company))
        return _Section(line, level, (*outer.titles, title), sequence, skipped)

    def _take(self, item: _Item, section: _Section, skipped: str | None, depth: int) -> None:
        line = item.first.number
        if not skipped:
            self._add(item, section)
            return
        self._listing.skip(Entry(line, item.title), skipped)
        self._passed.setdefault(item.title, set()).add(item.task() if item.under else item.title)
        if not any(_ITEM.match(each.text) for each in item.under):
            if skipped != NOT_A_TASK:
                self._place(item, section)  # it still parts the neighbours on its two sides
            return
        if depth == MAX_DEPTH:
            message = f"the list is nested deeper than the limit of {MAX_DEPTH} levels"
            self._listing.mistakes.stop(line, message, "flatten it")
        if not (item.checked and skipped == DONE):
            section = section._replace(skipped=skipped)
        self.read(item.under, self._section(line, 0, item.title, section), depth + 1)

    def _place(self, item: _Item, section: _Section) -> tuple[_Place, ...]:
        """Empty if it is in no order. In a file that marks some `[P]`, the others take turns."""
        numbered, sequence = _NUMBERED.match(item.title), section.sequence
        if not (numbered or sequence.places):
            return ()
        company = None if numbered or self._marks_parallel else "unnumbered"
        company_of_marked = ("items", section.line)
        marked = "[P]" in item.title
        return sequence.place(
            item.first.number, item.title, company_of_marked if marked else company
        )

    def _add(self, item: _Item, section: _Section) -> None:
        own, places = item.task(), self._place(item, section)
        headings = " > ".join(filter(None, section.titles))
        text = f"{own}{UNDER}{headings}" if own and headings else own
        self._seen.update(map(key_from, self._passed.pop(item.title, ())))
        key = key_from(own)
        whole = key_from(text) if headings else key
        alias = whole if headings else ""
        if key in self._seen and alias:
            key, alias = alias, key
        self._seen.add(key)
        # A plan may well say "Run the tests" twice. In a bare list, that is a mistake.
        self._texts[whole] += 1
        if key in self._keys and (places or headings or self._texts[whole] == 1):
            key, alias = key_from(f"{text} ({whole} {self._texts[whole]})"), ""
        if places:
            self.steps.append(_Step(key, places))
        # With no key, `with_keys` reports it as blank or as repeated.
        given = key if own and key not in self._keys else ""
        self._listing.add(Entry(item.first.number, text, given, alias=alias))
        self._keys.add(key)


class _Criteria:
    """Follows a label such as `Acceptance criteria:`, which covers the one list below it."""

    def __init__(self) -> None:
        self._margin: int | None = None  # the least indent of that list, while it lasts
        self._has_begun = False
        self.is_bare = False  # nothing has followed the label yet

    def see(self, line: _Line) -> None:
        is_listed = bool(_LISTED.match(line.text))
        self.is_bare = bool(_CRITERIA_LABEL.fullmatch(line.text))
        if self.is_bare:
            self._margin, self._has_begun = line.indent + is_listed, False
        elif is_listed:
            self.hold(line)
        elif self._has_begun and line.indent <= (self._margin or 0):
            self._margin = None

    def hold(self, line: _Line) -> bool:
        self.is_bare = False
        if self._margin is None or line.indent < self._margin:
            self._margin = None
        elif not self._has_begun:
            self._margin, self._has_begun = line.indent, True
        return self._margin is not None


def _heading(line: _Line, above: _Line | None) -> tuple[int, str] | None:
    """Its level and its words."""
    if found := _HEADING.match(line.text):
        return len(found[1]), found[2].removesuffix(f" {found[1]}").strip()
    if above and _UNDERLINE.fullmatch(line.text):
        return (1 if "=" in line.text else 2), above.text.strip()
    if (found := _BOLD_LINE.fullmatch(line.text)) and not _CRITERIA_LABEL.fullmatch(found[1]):
        return _BOLD_LEVEL + (not _NUMBERED.match(found[1])), found[1].strip(": ")
    title = _EMPHASIS.sub("", line.text).strip(": \t")
    is_a_stage = _STAGE_LINE.match(title) and not _CRITERIA_LABEL.fullmatch(title)
    return (_BOLD_LEVEL, title) if is_a_stage and not _LISTED.match(line.text) else None


def _put_in_order(
    steps: Sequence[_Step], depth: int, before: list[Blocker], waits: dict[str, Sequence[Blocker]]
) -> list[Blocker]:
    """Note in `waits` what each step waits for. Return what a step after them all would."""
    for _, stage in groupby(steps, lambda each: each.places[depth].stage):
        ends: list[Blocker] = []
        for _, group in groupby(stage, lambda each: each.places[depth].line):
            # Two wide stages would need millions of links. The rest can wait for the first.
            earlier = before if len(before) * len(ends) <= _MOST_LINKS else ends[:1]
            first, *others = group
            if len(first.places) > depth + 1:
                ends += _put_in_order([first, *others], depth + 1, earlier, waits)
            else:
                waits[first.key] = earlier
                ends.append(Blocker(first.key))
        before = ends
    return before


def _items_among(lines: Iterable[_Line]) -> Iterator[_Item | _Line]:
    """Each outermost item with what is under it, and the lines between them."""
    item = None
    for line in lines:
        if item and item.holds(line):
            item.under.append(line)
            continue
        if item:
            yield item
        if not (item := _item(line)):
            yield line
    if item:
        yield item


def _item(line: _Line) -> _Item | None:
    if line.is_code or not (found := _ITEM.match(line.text)):
        return None
    title, checked = found["text"].strip(), bool(found["tick"])
    skipped = DONE if checked or _STRUCK.match(title) else "optional" if found["star"] else None
    return _Item(line, title, skipped, checked, [])


def _visible_lines(text: str, first_line: int, mistakes: Mistakes) -> Iterator[_Line]:
    """The lines outside comments. Those after a fence's opening one are marked as code."""
    lines = _lines(text, first_line, mistakes.path)
    for line in lines:
        if opening := _FENCE.match(line.text):
            yield line
            yield from _code(line, opening[1], lines, mistakes)
        elif line.text.lstrip().startswith("<!--"):
            _skip_comment(line, lines, mistakes)
        elif line.text.endswith("<!--"):
            yield line._replace(text=line.text.removesuffix("<!--").rstrip())
            _skip_comment(line._replace(text="<!--"), lines, mistakes)
        elif opening := _comment_left_open(line, text):
            closing = opening[1].replace("<!--", "-->")
            rest = next(each.text for each in lines if closing in each.text).partition(closing)[2]
            yield line._replace(text=line.text[: opening.start()].rstrip() + rest)
        else:
            yield line


def _comment_left_open(line: _Line, text: str) -> re.Match[str] | None:
    """A task may well be about such a mark, so one counts only if it is plainly closed below."""
    opening = next((each for each in _OPENS_A_COMMENT.finditer(line.text) if each[1]), None)
    if not opening:
        return None
    if not (following := _NEXT_MARK[opening[1]].search(text, line.end)):
        return None
    is_a_block = line.text.lstrip().startswith("%%") and following.lastindex
    return opening if following[1] or is_a_block else None


def _lines(text: str, first_line: int, path: str) -> Iterator[_Line]:
    """One at a time: a list of them all would take many times the file's size."""
    for number, found in enumerate(re.finditer(r"(?m)^.*", text), 1):
        if number > MAX_ITEMS:
            raise too_many(path, MAX_ITEMS, "lines")
        if number >= first_line:
            line = found[0].rstrip()
            yield _Line(number, line, _indent_of(line), found.end())


def _code(first: _Line, fence: str, lines: Iterator[_Line], mistakes: Mistakes) -> Iterator[_Line]:
    hides_an_item = False
    for line in lines:
        is_an_item = bool(_ITEM.match(line.text))
        if is_an_item and line.indent <= first.indent - _NESTING:
            yield line  # the item that held the fence has ended, and so has the fence
            return
        yield line._replace(is_code=True)
        hides_an_item |= is_an_item
        marks = line.text.lstrip()
        if marks.startswith(fence) and not marks.strip(fence[0]):
            return
    if hides_an_item:
        message = "this code fence is never closed, so it hides the items below"
        mistakes.add(first.number, message, f"close it with {fence}")


def _skip_comment(first: _Line, lines: Iterator[_Line], mistakes: Mistakes) -> None:
    if "-->" not in first.text and not any("-->" in line.text for line in lines):
        message = "this comment is never closed, so it hides all that is below"
        mistakes.add(first.number, message, "close it with -->")


def _indent_of(text: str) -> int:
    return len(text[: len(text) - len(text.lstrip())].expandtabs(_TAB))


def _dedented(line: _Line, columns: int) -> str:
    """Tabs beyond the margin stay, since a Makefile needs its own."""
    cut = 0
    while len(line.text[:cut].expandtabs(_TAB)) < min(columns, line.indent):
        cut += 1
    return line.text[cut:]
