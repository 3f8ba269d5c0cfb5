"""Tasks in Markdown: the unchecked items of a checklist, and a fenced block marked `tasks`.

This is more forgiving than CommonMark, where `-[ ] task` and an indented list are not checklists.

CommonMark would miss a block that is indented as a whole, and would end one at the first fence
inside a task's own text, which drops the tasks below in silence.
"""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from os_sdlc.backlog.entries import MAX_TASKS, too_many
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.model.starting import Entry

# A box that a bracket follows is a link's text.
ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,9}[.)])\s*\[(?:\s*|(?P<tick>[xX/~-]))\](?![(\[])(?P<text>.*)")
_STRAY_BOX = re.compile(r"[^`]*\[ \]\s+\S")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d{1,9}[.)])\s+)?(`{3,}(?!.*`)|~{3,})")
_TAB = 4
_NESTING = 2  # an item that is indented by less is only out of line

_FENCE_LINE = re.compile(r"(?m)^([^\S\n]*+(?:(?:[-*+]|\d+[.)]) ++)?)(`{3,}+|~{3,}+)([^`\n]*+)$")
_LABEL_WORDS = {"tasks", "yaml", "yml", "json"}


class _Line(NamedTuple):
    number: int
    text: str
    indent: int
    is_code: bool = False


class _Item(NamedTuple):
    first: _Line
    title: str
    checked: bool
    under: list[_Line]

    def holds(self, line: _Line, is_an_item: bool) -> bool:
        deeper = line.indent - self.first.indent
        return line.is_code or not line.text or deeper >= (_NESTING if is_an_item else 1)

    def task(self) -> str:
        indents = (each.indent for each in self.under if each.text)
        margin = min((each for each in indents if each > self.first.indent), default=0)
        return "\n".join([self.title, *(_dedented(each, margin) for each in self.under)]).strip()


def entries_in(text: str, mistakes: Mistakes) -> list[Entry]:
    items: list[_Item] = []
    current, unchecked = None, 0
    for line in _visible_lines(text, mistakes):
        found = None if line.is_code else ITEM.match(line.text)
        if current and current.holds(line, bool(found)):
            current.under.append(line)
        elif found:
            items.append(current := _Item(line, found["text"].strip(), bool(found["tick"]), []))
            unchecked += not current.checked
            if unchecked > MAX_TASKS:
                raise too_many(mistakes.path)
        else:
            current = None
            if not line.is_code and _STRAY_BOX.match(line.text):
                mistakes.warn(line.number, "this is not a task", "begin the line with `- [ ] `")
    if not items:
        mistakes.stop(1, "the backlog has no checklist item", "begin each task with `- [ ] `")
    return [Entry(each.first.number, each.task()) for each in items if not each.checked]


def _visible_lines(text: str, mistakes: Mistakes) -> Iterator[_Line]:
    """The lines outside comments. Those after a fence's opening one are marked as code."""
    lines = (_measured(*each) for each in enumerate(text.split("\n"), 1))
    for line in lines:
        if opening := _FENCE.match(line.text):
            yield line
            yield from _code(line, opening[1], lines, mistakes)
        elif line.text.lstrip().startswith("<!--"):
            _skip_comment(line, lines, mistakes)
        elif line.text.endswith("<!--"):
            yield line._replace(text=line.text.removesuffix("<!--").rstrip())
            _skip_comment(line._replace(text="<!--"), lines, mistakes)
        else:
            yield line


def _code(first: _Line, fence: str, lines: Iterator[_Line], mistakes: Mistakes) -> Iterator[_Line]:
    hides_an_item = False
    for line in lines:
        is_an_item = bool(ITEM.match(line.text))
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


def _measured(number: int, text: str) -> _Line:
    text = text.rstrip()
    return _Line(number, text, len(text[: len(text) - len(text.lstrip())].expandtabs(_TAB)))


def _dedented(line: _Line, columns: int) -> str:
    """Tabs beyond the margin stay, since a Makefile needs its own."""
    cut = 0
    while len(line.text[:cut].expandtabs(_TAB)) < min(columns, line.indent):
        cut += 1
    return line.text[cut:]


class _Fence(NamedTuple):
    indent: int
    marks: str
    words: set[str]  # those after the marks
    start: int
    end: int

    @property
    def opens_tasks(self) -> bool:
        return "tasks" in self.words and self.words <= _LABEL_WORDS

    def is_peer_of(self, opening: "_Fence") -> bool:
        """Whether it is more than text in that block. A task's own text is always indented."""
        leeway = 1 if opening.opens_tasks else _TAB - 1
        return self.marks.startswith(opening.marks) and self.indent <= opening.indent + leeway


def last_tasks_block(text: str, mistakes: Mistakes) -> str | None:
    """Its lines, without their margin, and with the numbers that they have in the text."""
    fences, last = _fences(text), None
    for opening in fences:
        closing, inner = _closing(opening, fences)
        if closing:
            last = (opening, closing) if opening.opens_tasks else last
        elif opening.opens_tasks or any(each.opens_tasks for each in inner):
            hides = "" if opening.opens_tasks else ", so it hides the `tasks` block below"
            remedy = f"end it with a line that holds only {opening.marks[:20]}, indented like it"
            line = text.count("\n", 0, opening.start) + 1
            mistakes.stop(line, f"this block is never closed{hides}", remedy)
    if not last:
        return None
    opening, closing = last
    margin = text[opening.start : opening.end].partition(opening.marks)[0]
    block = text[opening.end : closing.start]
    lines = block.split("\n")
    if margin.isspace() and all(each.startswith(margin) for each in lines if each.strip()):
        block = "\n".join(each.removeprefix(margin) for each in lines)
    return "\n" * text.count("\n", 0, opening.start) + block


def _fences(text: str) -> Iterator[_Fence]:
    for found in _FENCE_LINE.finditer(text):
        words = set(found[3].lower().replace(":", " ").split())
        yield _Fence(len(found[1].expandtabs(_TAB)), found[2], words, *found.span())


def _closing(opening: _Fence, fences: Iterator[_Fence]) -> tuple[_Fence | None, list[_Fence]]:
    """The fence that closes a block, and those inside it. Agents nest fences of one length."""
    depth = 1
    inner: list[_Fence] = []
    for fence in fences:
        if fence.is_peer_of(opening):
            depth += 1 if fence.words else -1
        if not depth:
            return fence, inner
        inner.append(fence)
    return None, inner


def last_block(text: str, label: str) -> str | None:
    """The lines of the last fenced block that is closed, and marked with just that word."""
    fences, last = _fences(text), None
    for opening in fences:
        if (closing := _closing(opening, fences)[0]) and opening.words == {label}:
            last = dedent(text[opening.end : closing.start].replace("\r\n", "\n"))
    return last
