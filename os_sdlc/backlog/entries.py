"""A backlog's tasks as they were written, their keys, and the problems found in them."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple
from unicodedata import normalize

from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.model.starting import Blocker, Entry
from os_sdlc.text import MIB

MAX_TASKS = 10_000
MAX_ITEMS = 1_000_000  # lines, rows or values, with those that are skipped
MOST_SKIPPED_LISTED = 1_000
MAX_BYTES = 64 * MIB

MAX_KEY_LENGTH = 200
BULLET = r"(?:[-*+•]|\d{1,9}[.)])"
# A box that a bracket follows is a link's text.
BOX = rf"{BULLET}[^\S\n]*+\[(?:[^\S\n]*+|[/~!-]|(?P<tick> ?[xX✓✔✅] ?))\](?![(\[])"
_LIST_MARKS = re.compile(rf"(?m)^[^\S\n]*+(?:{BOX}|(?:[-*+•]|\d++[.)])\s)")
_FORMER_MARKS = re.compile(r"(?m)^[^\S\n]*(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s)?")
UNDER = "\n\nUnder: "  # between an item's own text and its headings
_WORD = re.compile(r"[a-z0-9]+")
_COLOUR_CODE = re.compile(rb"\x1b\[[\d;]*m")  # as a program that prints for a terminal writes it

DONE, NOT_A_TASK, BLOCKED = "done", "not a task", "blocked"


class BacklogMistakes(Mistakes):
    code = "invalid_backlog"


class Skipped(NamedTuple):
    line: int
    title: str
    reason: str
    file: str


class Listing:
    """What a backlog holds. A reader adds to it, so one over the limit is refused part-way.

    Tasks name one another in any letter case, so the names here are case-folded.
    """

    def __init__(
        self, mistakes: Mistakes, tracker: Callable[[], str | None] = lambda: None
    ) -> None:
        self.mistakes = mistakes
        self._find_tracker = tracker
        self.clear()

    def clear(self) -> None:
        self.entries: list[Entry] = []
        self.skipped: list[Skipped] = []  # only the first
        self.counts: Counter[str] = Counter()  # of all that are skipped, by kind
        self.done: set[str] = set()
        self.left_open: dict[str, str] = {}  # the key of each that is skipped, but not done
        self.children: dict[str, list[Blocker]] = {}
        self._added = 0

    @cached_property
    def tracker(self) -> str | None:
        """This project's repository on GitHub. Finding it takes git, and only issues need it."""
        return (self._find_tracker() or "").lower() or None

    def add(self, entry: Entry | None) -> None:
        """None is one with a mistake, which counts towards the limit too."""
        self._added += 1
        if self._added > MAX_TASKS:
            raise too_many(self.mistakes.path)
        if entry:
            self.entries.append(entry)

    def skip(self, entry: Entry, kind: str, detail: str = "", *, is_open: bool = False) -> None:
        self.counts[kind] += 1
        if len(self.skipped) < MOST_SKIPPED_LISTED or detail:
            reason = f"{kind}: {detail}" if detail else kind
            self.skipped.append(Skipped(entry.line, title_of(entry.text), reason, entry.file))
        if entry.name and is_open:
            self.left_open[entry.name.casefold()] = entry.key
        elif entry.name:
            self.done.add(entry.name.casefold())


def too_many(path: str, limit: int = MAX_TASKS, what: str = "tasks") -> Problem:
    message = f"the backlog {path} is over the limit of {limit:,} {what}"
    return Problem("too_large", message, "split it, and start each part by itself")


def decoded(data: bytes, mistakes: Mistakes) -> str:
    """The bytes are tidied before decoding: one emoji makes a Python text four times as large."""
    try:
        if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
            data = data.decode(encoding).encode()
        data = _COLOUR_CODE.sub(b"", data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        remedy = "save it as UTF-8; in a spreadsheet, as CSV UTF-8"
        mistakes.stop(line, "the backlog is not UTF-8 or UTF-16 text", remedy)


def title_of(task: str) -> str:
    return " ".join(normalize("NFC", task.lstrip().partition("\n")[0]).split())


def is_an_id(name: str) -> bool:
    return name.isascii() and name.isdecimal() and len(name) < 20


def key_error(key: str) -> str | None:
    """Why it can't be a key, as the end of a sentence."""
    if not key:
        return "is blank"
    if key.isdecimal():
        return "is all digits, like an id"
    if "," in key:
        return "holds a comma, which separates the keys in `after`"
    if len(key) > MAX_KEY_LENGTH:
        return f"is over the limit of {MAX_KEY_LENGTH} characters"
    return None if key.isprintable() else "holds a character that can't be printed"


def key_from(task: str, marks: re.Pattern[str] = _LIST_MARKS) -> str:
    """Its first words and a digest. Spacing, and the bullets and ticks in it, don't count.

    Stored keys were made this way, so a change here would start old backlogs again.
    """
    title, _, rest = normalize("NFC", task).strip().partition("\n")
    plain = " ".join(f"{title} {marks.sub('', rest)}".split())
    words = "-".join(_WORD.findall(plain[:100].lower())[:4])[:30].rstrip("-") or "task"
    return f"{words}-{sha256(plain.encode(errors='backslashreplace')).hexdigest()[:10]}"


def cases_of(id: str) -> list[str]:
    """A tool may respell its ids, as Backlog.md did from task-1 to TASK-1."""
    return [id, id.lower(), id.upper()]


def former_keys(entry: Entry) -> list[str]:
    """Other spellings of its key. In an earlier release, a mark such as `[-]` was part of one."""
    if entry.name == entry.key:
        return cases_of(entry.key)
    texts = {entry.text, entry.text.rsplit(UNDER, 1)[0]}
    boxed = (each for each in texts if "[" in each)  # hashing the others would only take time
    return [key_from(each, _FORMER_MARKS) for each in boxed if key_from(each) == entry.key]
