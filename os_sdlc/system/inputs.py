"""Reading what a caller hands in, up to a limit."""

import os
import select

from os_sdlc.errors import Problem
from os_sdlc.text import quoted

SILENCE_SECONDS = 5.0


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


def read_stdin(limit: int, what: str, *, patient: bool) -> bytes:
    """Read to the end. Unless `patient`, give up on a pipe that says nothing at all."""
    if not patient and not select.select([0], [], [], SILENCE_SECONDS)[0]:
        message = f"stdin stayed open and silent for {SILENCE_SECONDS:g} s, so nothing was done"
        remedy = f"pipe in the {what}; with subagent-stop, use --content, or --file - to wait"
        raise Problem("silent_stdin", message, remedy)
    data = bytearray()
    while chunk := os.read(0, 1 << 16):
        data += chunk
        check_size(len(data), limit, what)
    return bytes(data)
