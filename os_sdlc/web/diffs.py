"""A task's change as the page shows it: by file, and in colour only once a file is in view."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from unidiff.patch import PatchSet

from os_sdlc.api.landing import Change
from os_sdlc.web.app import NOT_UTF_8, as_text

_FOLDED_LINES = 1000  # a longer file is folded
_UNFOLDED_IN_ALL = 15_000
_FOLDED_CHARACTERS = 200_000
_MOST_LINES = 20_000  # of one file
_WIDEST_LINE = 5000
_MOST_COLOURED = 1_000_000  # characters: colouring takes about two seconds for each million
_KINDS = {"+": "added", "-": "removed", " ": "same"}
_MODES = {"100644": "file", "100755": "executable file", "120000": "link", "160000": "submodule"}
# Tabs, spaces that pass for plain ones, and plain ones at the end of a line.
_BLANKS = re.compile("(\t)|([\xa0\u2000-\u200a\u202f\u205f\u3000]+| +(?=(?:</span>)*$))")
_WITHOUT_WIDTH = re.compile("[\xad\u200b\u2060\ufeff]")


class Line(NamedTuple):
    kind: str  # `added`, `removed`, `same`, or `gap` for what git says between lines
    number: int | None  # in the new file; for a removed line, in the old one
    text: str
    is_latin_1: bool = False

    @property
    def shown(self) -> str:
        text = self.text
        is_plain = text.isascii() and "\t" not in text and not text.endswith(" ")
        return text if is_plain else Markup(_with_blanks_marked(escape(text)))


def _with_blanks_marked(html: str) -> str:
    return _BLANKS.sub(
        lambda found: f'<span class="{"tab" if found[1] else "blank"}">{found[0]}</span>', str(html)
    )


class File(NamedTuple):
    path: str
    added: int | None  # None if it is binary
    removed: int | None
    patches: Sequence[str]  # two, if it became a link or stopped being one
    is_folded: bool

    @property
    def facts(self) -> list[str]:
        """What git says of it beside its lines: that it is new, renamed or executable."""
        heads = (patch.partition("\n@@ ")[0].split("\n") for patch in self.patches)
        return [fact for head in heads for line in head if (fact := _fact_in(line))]

    def lines(self) -> list[Line]:
        found: list[Line] = []
        for line in self._all_lines():
            if len(found) == _MOST_LINES:
                found.append(Line("gap", None, "The rest is left out. `os-sdlc diff` has it all."))
                break
            found.append(line)
        return found

    def _all_lines(self) -> Iterator[Line]:
        for patch in self.patches:
            _, begins, hunks = patch.partition("\n@@ ")
            for hunk in PatchSet(f"--- a\n+++ b{begins}{hunks}")[0] if begins else ():
                yield Line("gap", None, as_text(f"⋯ {hunk.section_header}"))
                for each in hunk:
                    text = as_text(each.value.removesuffix("\n"))
                    text = _WITHOUT_WIDTH.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)
                    if len(text) > _WIDEST_LINE:
                        text = f"{text[:_WIDEST_LINE]}… ({len(text):,} characters in all)"
                    number = each.target_line_no or each.source_line_no
                    kind = _KINDS.get(each.line_type, "gap")
                    yield Line(kind, number, text, bool(NOT_UTF_8.search(each.value)))


def _fact_in(line: str) -> str | None:
    match line.split(" ", 3):
        case ["new", "mode", mode]:
            return "made executable" if mode == "100755" else "no longer executable"
        case [("new" | "deleted") as fate, "file", "mode", mode]:
            return f"{fate} {_MODES.get(mode, 'file')}"
        case ["rename", "from", *_]:
            return line.replace("rename", "renamed", 1)
    return None


def files_of(change: Change) -> list[File]:
    # No line of a file's content can begin so: each has a sign or a space before it.
    patches = re.split(r"(?<![^\n])(?=diff --git )", change.patch)[1:]
    by_file = (list(own) for _, own in groupby(patches, key=lambda each: each.partition("\n")[0]))
    files, room = [], _UNFOLDED_IN_ALL
    for each, own in zip(change.files, by_file, strict=True):
        length = sum(patch.count("\n") for patch in own)
        is_large = length > min(room, _FOLDED_LINES) or sum(map(len, own)) > _FOLDED_CHARACTERS
        is_folded = is_large or each["added"] is None
        room -= 0 if is_folded else length
        files.append(File(each["path"], each["added"], each["removed"], own, is_folded))
    return files


def coloured(file: File) -> list[str | None]:
    """Each line as HTML; None where it stays plain."""
    lines = file.lines()
    marked: list[str | None] = [None] * len(lines)
    lexer = find_lexer_class_for_filename(file.path)
    if not lexer or sum(len(each.text) for each in lines) > _MOST_COLOURED:
        return marked
    # Each side of each hunk is read by itself, so that a string which one leaves open ends there.
    for is_gap, run in groupby(range(len(lines)), key=lambda at: lines[at].kind == "gap"):
        hunk = [] if is_gap else list(run)
        has_removed = any(lines[at].kind == "removed" for at in hunk)
        for other in ("added", "removed") if has_removed else ("removed",):
            side = [at for at in hunk if lines[at].kind != other]
            html = _highlighted([lines[at].text for at in side], lexer(stripnl=False))
            for at, line in zip(side, html, strict=False):
                if (
                    Markup(line).striptags().split() == lines[at].text.split()
                ):  # some lexers drop text
                    marked[at] = _with_blanks_marked(line)
    return marked


def _highlighted(texts: list[str], lexer: Lexer) -> list[str]:
    html: str = highlight("\n".join(texts) + "\n", lexer, HtmlFormatter(nowrap=True))
    return html.split("\n")
