"""Small conversions for text that people and agents read."""

import re
import shlex
from datetime import UTC, datetime

MIB = 1024 * 1024
MAX_TEXT_BYTES = 8 * MIB
_FIRST_LINES, _LAST_LINES, _WIDEST_LINE = 4, 8, 500  # of an excerpt

# Control characters can redraw a terminal, and direction overrides can reorder what it shows.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"

# How test runners, compilers and linters say, in a line, what has failed.
NAMES_A_FAILURE = (
    r"\b(FAIL(ED|URE)?|ERROR|ERR!|[Ee]rror\b.{0,12}:|\w+(Error|Exception):|panicked at|not ok)"
    r"|^E {2,}|^\s*[✗✕✖●] |^\S+:\d+:\d+: |: (command )?not found|No such file"
)


def printable(text: str) -> str:
    """The text with each control character shown as a symbol. It never gets longer."""
    text = text.replace("\r\n", "\n")
    if text.replace("\n", "").isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: _symbol(found[0]), text)


def _symbol(character: str) -> str:
    return chr(0x2400 + ord(character)) if character < " " else "\N{REPLACEMENT CHARACTER}"


def one_line(text: str, width: int = 300) -> str:
    return _cut(printable(" ".join(text.lstrip()[: width * 8].split())), width)


def _cut(line: str, width: int) -> str:
    return line if len(line) <= width else line[: width - 1] + "…"


def end_of(text: str, width: int = 300) -> str:
    """As `one_line`, but it is the start that is cut off."""
    line = printable(" ".join(text.rstrip()[-width * 8 :].split()))
    return line if len(line) <= width else "…" + line[1 - width :]


def excerpt(text: str) -> str:
    """The first and the last lines, with a count of those between."""
    text = text.rstrip().lstrip("\r\n")
    if (between := text.count("\n") + 1 - _FIRST_LINES - _LAST_LINES) > 1:
        head, tail = text.split("\n", _FIRST_LINES)[:-1], text.rsplit("\n", _LAST_LINES)[1:]
        lines = [*head, f"… {between:,} more lines", *tail]
    else:
        lines = text.split("\n")
    return "\n".join(_cut(line, _WIDEST_LINE) for line in lines)


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def duration(seconds: float) -> str:
    """`45s`, `12m`, `3h05m` or `2d`."""
    whole = max(0, round(seconds))
    if whole < 60:
        return f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m"
    if whole < 48 * 3600:
        return f"{whole // 3600}h{whole % 3600 // 60:02}m"
    return f"{whole // 86400}d"


def quoted(word: str) -> str:
    """The word as it must be typed in a shell."""
    bare = word.replace("_", "").replace("-", "")
    if bare.isalnum() or (bare.isascii() and bare.replace("/", "").replace(".", "").isalnum()):
        return word
    return shlex.quote(word)


def time_or_none(moment: datetime | None) -> str | None:
    return timestamp(moment) if moment else None


def hide(text: str, labels: dict[str, str]) -> str:
    """Put each value's label in its place. The longest go first: a URL may hold a password."""
    for value in sorted(labels, key=len, reverse=True):
        text = text.replace(value, labels[value])
    return text
