"""Finding JSON Lines files that someone else is writing, and reading a bounded part of one."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from os_sdlc.model import MIB, Json
from os_sdlc.system.reading import regular_file, stat_or_none

WINDOW = 256 * 1024
MAX_READ = 32 * MIB
_BLOCK = 16 * 1024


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
