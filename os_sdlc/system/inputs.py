"""Reading what a caller hands in: a text, up to a limit, or a period of time."""

import os
import re
import select
from datetime import UTC, datetime, timedelta

from os_sdlc.errors import Problem, WrongUsage
from os_sdlc.text import MAX_TEXT_BYTES, quoted

SILENCE_SECONDS = 5.0

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        message = f"the {what} is over the limit of {limit >> 20} MiB"
        raise Problem("too_large", message, "shorten it; bulk can go in a file that it names")


def read_bytes(path: str, limit: int, what: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        message = f"can't read the {what} {path}: {error.strerror}"
        raise Problem("unreadable_file", message, "name a file that you can read") from None
    check_size(len(data), limit, what)
    return data


def read_text(path: str, limit: int, what: str) -> str:
    try:
        return read_bytes(path, limit, what).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        message = f"the {what} {path} is not UTF-8 text (at byte {error.start})"
        remedy = f"save it as UTF-8; `file {quoted(path)}` shows what it is now"
        raise Problem("unreadable_file", message, remedy) from None


class _Piped(str):
    """Its size was checked as it was read. The escapes for stray bytes may have added to it."""


class SilentPipe(Problem):
    def __init__(self, what: str, so_far: bytes) -> None:
        message = f"stdin stayed open and silent for {SILENCE_SECONDS:g} s, so nothing was settled"
        remedy = f"pipe in the {what}; with subagent-stop, use --content, or --file - to wait"
        super().__init__("silent_stdin", message, remedy)
        self.so_far = _from_a_pipe(so_far)


def read_stdin(limit: int, what: str, *, patient: bool) -> bytes:
    """Read to the end. Unless `patient`, give up on a pipe that falls silent."""
    data = bytearray()
    while patient or select.select([0], [], [], SILENCE_SECONDS)[0]:
        if not (chunk := os.read(0, 1 << 16)):
            return bytes(data)
        data += chunk
        check_size(len(data), limit, what)
    raise SilentPipe(what, bytes(data))


def _from_a_pipe(data: bytes) -> str:
    # A file that isn't text is refused, and is still there. A pipe can't be read twice.
    return _Piped(data.decode("utf-8-sig", errors="backslashreplace"))


def handed_in(what: str, given: str | None, file: str | None) -> str:
    """Text from an argument or a file. Read it before the ledger is locked."""
    if file is not None:
        return read_text(file, MAX_TEXT_BYTES, what)
    if given and not isinstance(given, _Piped):
        check_size(len(given.encode(errors="replace")), MAX_TEXT_BYTES, what)
    return str(given or "")


def piped_in(what: str, *, patient: bool) -> str:
    """Text from stdin. Unless `patient`, a terminal gives none."""
    if not patient and os.isatty(0):
        return ""
    return _from_a_pipe(read_stdin(MAX_TEXT_BYTES, what, patient=patient))


def start_of(typed: str, now: datetime, flag: str = "--since") -> datetime:
    """A length of time before now, or a moment, which is in UTC unless it says otherwise."""
    try:
        if length := re.fullmatch(r"([0-9]{1,5})([mhdw])", typed):
            return now - timedelta(**{_UNITS[length[2]]: int(length[1])})
        moment = datetime.fromisoformat(typed)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise WrongUsage(
            f"{flag} {typed!r} is no period. Write 7d, 12h, 30m or 2026-12-01."
        ) from None


def length_of(typed: str, flag: str) -> timedelta:
    length = re.fullmatch(r"([0-9]{1,5})([smhdw])", typed)
    if not (length and int(length[1])):
        raise WrongUsage(f"{flag} {typed!r} is no length of time. Write 12h, 30m or 2d.")
    return timedelta(**{_UNITS.get(length[2], "seconds"): int(length[1])})
