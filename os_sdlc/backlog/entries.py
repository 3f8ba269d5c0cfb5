"""A backlog's tasks as they were written, their keys, and the problems found in them."""

import re
from hashlib import sha256
from unicodedata import normalize

from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import InvalidMap, Mistake, Mistakes
from os_sdlc.text import MIB

MAX_TASKS = 10_000
MAX_BYTES = 64 * MIB

MAX_KEY_LENGTH = 200
_LIST_MARKS = re.compile(r"(?m)^[^\S\n]*(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s)?")
_WORD = re.compile(r"[a-z0-9]+")


class InvalidBacklog(InvalidMap):
    def __init__(self, path: str, mistakes: list[Mistake]) -> None:
        super().__init__(path, mistakes)
        self.code = "invalid_backlog"


class BacklogMistakes(Mistakes):
    error = InvalidBacklog


def too_many(path: str) -> Problem:
    message = f"the backlog {path} is over the limit of {MAX_TASKS:,} tasks"
    return Problem("too_large", message, "split it, and start each part by itself")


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


def key_from(task: str) -> str:
    """Its first words and a digest. Spacing, and the bullets and ticks in it, don't count.

    Stored keys were made this way, so a change here would start old backlogs again.
    """
    title, _, rest = normalize("NFC", task).strip().partition("\n")
    plain = " ".join(f"{title} {_LIST_MARKS.sub('', rest)}".split())
    words = "-".join(_WORD.findall(plain[:100].lower())[:4])[:30].rstrip("-") or "task"
    return f"{words}-{sha256(plain.encode(errors='backslashreplace')).hexdigest()[:10]}"
