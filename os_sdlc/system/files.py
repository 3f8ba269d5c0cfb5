"""Files that other programs also use: reading and touching them, and keeping a folder private."""

import fcntl
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import BinaryIO, NamedTuple
from zlib import crc32

from os_sdlc.errors import Problem
from os_sdlc.text import MIB, quoted

LONGEST_LINE = 8 * MIB
_MARKED_BYTES = 64

BEAT_SECONDS = 0.1


def stat_or_none(path: str | None) -> os.stat_result | None:
    try:
        return os.stat(path) if path else None
    except (OSError, ValueError):
        return None


def sync(fd: int) -> None:
    """Put a file on the disk. On macOS, a plain fsync stops at the disk's cache."""
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(fd, full)
            return
    os.fsync(fd)


@contextmanager
def regular_file(path: str) -> Iterator[BufferedReader]:
    # Without O_NONBLOCK, opening a FIFO would wait for a writer.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(f"{path} is not a regular file")
        yield file


class Bookmark(NamedTuple):
    offset: int = 0
    checksum: int = 0  # of the bytes just before, which differ if the file was begun anew


class Line(NamedTuple):
    """A line with its newline, or a piece of one that is longer than LONGEST_LINE."""

    data: bytes
    starts: bool
    ends: bool
    after: Bookmark


def lines_after(path: str, bookmark: Bookmark, *, finished: bool) -> Iterator[Line]:
    """A last line with no newline is left for later, unless the writer has `finished`."""
    with regular_file(path) as file:
        offset, before = _resume(file, bookmark)
        while data := file.readline(LONGEST_LINE):
            is_piece = len(data) == LONGEST_LINE
            ends = data.endswith(b"\n") or (finished and not is_piece)
            if not (ends or is_piece):
                return
            starts = before[-1:] in (b"", b"\n")
            offset, before = offset + len(data), (before + data[-_MARKED_BYTES:])[-_MARKED_BYTES:]
            yield Line(data, starts, ends, Bookmark(offset, crc32(before)))


def _resume(file: BinaryIO, bookmark: Bookmark) -> tuple[int, bytes]:
    start = file.seek(max(0, bookmark.offset - _MARKED_BYTES))
    before = file.read(bookmark.offset - start)
    if file.tell() == bookmark.offset and crc32(before) == bookmark.checksum:
        return bookmark.offset, before
    return file.seek(0), b""


@contextmanager
def keeping_fresh(path: str) -> Iterator[None]:
    """Keep touching the file, so that others can tell by its time that we are alive."""
    done = threading.Event()

    def touch() -> None:
        with suppress(OSError):
            os.utime(path)

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            touch()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        touch()


def private_path(temporary: str) -> str:
    return os.path.join(temporary, f"os-sdlc-{os.getuid()}")


def private_folder(temporary: str) -> str:
    """Make it inside `temporary`, and refuse one that another user could have filled."""
    folder = private_path(temporary)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if not is_private(folder):
        message = f"{folder} is not a private folder of yours"
        remedy = f"remove it (rm -r {quoted(folder)}), or set TMPDIR to another folder"
        raise Problem("unsafe_folder", message, remedy)
    return folder


def is_private(folder: str) -> bool:
    status = os.lstat(folder)
    return status.st_uid == os.getuid() and not status.st_mode & 0o077
