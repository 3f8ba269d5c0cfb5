"""Looking at files that other programs write, which may be gone, or be no files at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader


def stat_or_none(path: str | None) -> os.stat_result | None:
    try:
        return os.stat(path) if path else None
    except (OSError, ValueError):
        return None


@contextmanager
def regular_file(path: str) -> Iterator[BufferedReader]:
    # Without O_NONBLOCK, opening a FIFO would wait for a writer.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(f"{path} is not a regular file")
        yield file
