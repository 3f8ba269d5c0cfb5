"""Reading a file's lines while someone writes it, from where the last reading stopped."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple
from zlib import crc32

from os_sdlc.model import MIB
from os_sdlc.system.reading import regular_file

LONGEST_LINE = 8 * MIB
_MARKED_BYTES = 64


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
