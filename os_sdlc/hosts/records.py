"""Reading a host's JSON Lines: a bounded part of a file that someone else is writing.

Any field may be absent, or change its type.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple

from os_sdlc.model import Cause, Json
from os_sdlc.system.files import regular_file, stat_or_none
from os_sdlc.text import MIB

WINDOW = 256 * 1024
MAX_READ = 32 * MIB
_BLOCK = 16 * 1024


def part(value: Any, key: str) -> Json:
    """The object at `key`, or an empty one."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def objects_in(value: Any) -> list[Json]:
    """The objects in a list; none, if it is no list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_at(value: Json, key: str) -> str:
    found = value.get(key)
    return found if isinstance(found, str) else ""


def json_lines(output: str) -> Iterator[Json]:
    for line in output.split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def total(record: Json, *keys: str) -> int | None:
    """The sum of the counts that the record has."""
    counts = [count for key in keys if isinstance(count := record.get(key), int)]
    return sum(counts) if counts else None


def _record(line: bytes) -> Json:
    record = json.loads(line)
    if not isinstance(record, dict):
        raise ValueError("not a record")
    return record


def backwards(path: str) -> Iterator[Json]:
    """The records of the last WINDOW bytes, newest first, up to the first torn or malformed one.

    A large record counts as one block of the window, and is finished as far as MAX_READ.
    """
    with suppress(OSError, ValueError, RecursionError), regular_file(path) as file:
        size = position = file.seek(0, os.SEEK_END)
        unfinished, spent = b"", 0
        while position and size - position < MAX_READ:
            step = min(position, max(_BLOCK, len(unfinished)))
            position = file.seek(position - step)
            lines = (file.read(step) + unfinished).split(b"\n")
            unfinished = lines.pop(0) if position else b""
            for line in reversed(lines):
                if line.strip():
                    yield _record(line)
                spent += min(len(line) + 1, _BLOCK)
                if spent > WINDOW:
                    return


def forwards(path: str) -> Iterator[Json]:
    """The records that start in the first WINDOW bytes."""
    with suppress(OSError, ValueError, RecursionError), regular_file(path) as file:
        while file.tell() < WINDOW and (line := file.readline(MAX_READ)):
            yield _record(line)


def tail(path: str) -> bytes | None:
    """The last MAX_READ bytes, for searching. None if the file can't be read."""
    with suppress(OSError, ValueError), regular_file(path) as file:
        size = min(MAX_READ, os.fstat(file.fileno()).st_size)
        file.seek(-size, os.SEEK_END)
        return file.read(size)
    return None


def matching(folder: str, *patterns: str) -> list[str]:
    from glob import glob

    found = (name for pattern in patterns for name in glob(pattern, root_dir=folder))
    return [os.path.join(folder, name) for name in found]


def changed_at(path: str) -> float:
    status = stat_or_none(path)
    return status.st_mtime if status else 0


class TurnState(StrEnum):
    COMPLETE = auto()
    FAILED = auto()
    ABORTED = auto()
    IN_PROGRESS = auto()
    UNKNOWN = auto()


class Turn(NamedTuple):
    state: TurnState = TurnState.UNKNOWN
    at: datetime | None = None  # the time of the record that decided it
    message: str = ""  # the agent's final message, or the host's error
    calling: str | None = None  # the tool whose result it waits for
    handed_back: bool = False  # whether a tool call ended it
    host: str | None = None
    cause: Cause | None = None  # of a failed one

    @property
    def ended(self) -> bool:
        return self.state not in (TurnState.IN_PROGRESS, TurnState.UNKNOWN)


def time_of(record: Json) -> datetime | None:
    try:
        return datetime.fromisoformat(record["timestamp"]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
