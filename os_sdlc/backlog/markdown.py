"""The fenced blocks of a handoff, such as the one marked `tasks`.

CommonMark would miss a block that is indented as a whole, and would end one at the first fence
inside a task's own text, which drops the tasks below in silence.
"""

import re
from collections.abc import Collection, Iterator
from textwrap import dedent
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from os_sdlc.mapfile.document import Mistakes

_TAB = 4
_FENCE_LINE = re.compile(r"(?m)^([^\S\n]*+(?:(?:[-*+]|\d+[.)]) ++)?)(`{3,}+|~{3,}+)([^`\n]*+)$")
_LABEL_WORDS = {"tasks", "yaml", "yml", "json"}
_PROSE = {"text", "markdown", "md"}
_AT_MOST_A_VERDICT = re.compile(r"(?i)\W*+(?:verdict\b.*+\s*+)?")
_PARAGRAPH = re.compile(r"\n*(?:\n(?![^\n`~]{0,8}(?:```|~~~)).+)+")  # it ends at a fence too
_BULLET = re.compile(r"\s*+(?:[-*+•–]|\(?\d{1,3}[.)])(?:\s++|$)")  # noqa: RUF001
_HEADING = re.compile(r"#+ .*|.{1,40}:|[-=*_`~]+")  # or a rule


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


def last_tasks_block(text: str, mistakes: "Mistakes") -> str | None:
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


def _blocks(text: str) -> Iterator[tuple[_Fence, _Fence | None]]:
    """Each block's two fences. One that is inside another is only quoted."""
    fences = _unwrapped(text)
    for opening in fences:
        closing, inner = _closing(opening, fences)
        if closing:
            yield opening, closing
            continue
        # A fence without its partner must not hide the blocks below, so pair those by their labels.
        for fence, following in zip([opening, *inner], [*inner, None], strict=True):
            if fence.words:
                is_closed = following and not following.words and following.is_peer_of(fence)
                yield fence, following if is_closed else None


def _unwrapped(text: str) -> Iterator[_Fence]:
    """The fences, without a pair that is around the whole handoff."""
    fences = _fences(text)
    first = next(fences, None)
    if first and first.words <= _PROSE and not text[: first.start].strip():
        closing, inner = _closing(first, fences)
        if closing and _AT_MOST_A_VERDICT.fullmatch(text, closing.end):
            return iter(inner)
    return _fences(text)


def last_block(text: str, label: str) -> str | None:
    """The lines of the last fenced block that is closed, and marked with just that word."""
    last = None
    for opening, closing in _blocks(text):
        if closing and opening.words == {label}:
            last = dedent(text[opening.end : closing.start].replace("\r\n", "\n"))
    return last


def items_in_blocks(text: str, labels: Collection[str]) -> Iterator[str]:
    """The items of every block that is marked with one of the labels, in any letter case."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    for _, content, _ in _marked(text, labels):
        yield from _items(content)


def without_blocks(text: str, labels: Collection[str]) -> str:
    """The text without the blocks that `items_in_blocks` would read."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    kept, position = [], 0
    for start, _, end in _marked(text, labels):
        kept.append(text[position:start])
        position = end
    return "\n\n".join(filter(None, (each.strip("\n") for each in (*kept, text[position:]))))


def _marked(text: str, labels: Collection[str]) -> Iterator[tuple[int, str, int]]:
    """Where each of those blocks starts, what it holds, and where it ends."""
    marks = [set(label.split()) for label in labels]
    for opening, closing in _blocks(text):
        if opening.words - _PROSE not in marks:
            continue
        if closing:
            yield opening.start, text[opening.end : closing.start], closing.end
        else:  # it would take in the rest of the handoff
            found = _PARAGRAPH.match(text, opening.end)
            content = found[0] if found else ""
            yield opening.start, content, opening.end + len(content)


def _items(block: str) -> Iterator[str]:
    """Each line is one. But what is indented under a list's item is more of that item."""
    items: list[list[str]] = []
    margin = None  # of the item that is open, if that has a bullet or a number
    for line in filter(str.strip, block.expandtabs(_TAB).split("\n")):
        indent, bullet = len(line) - len(line.lstrip()), _BULLET.match(line)
        if margin is not None and indent > margin + bool(bullet):
            items[-1].append(line.strip())
        elif bullet or not _HEADING.fullmatch(line.strip()):
            margin = indent if bullet else None
            items.append([line[bullet.end() if bullet else 0 :].strip()])
    texts = (" ".join(lines).strip() for lines in items)
    return (each.removeprefix("[ ] ") for each in texts if not each.lower().startswith("[x] "))
