"""A log that holds the start and the end of any amount of output."""

import os
import re
from bisect import bisect_right
from contextlib import suppress
from io import FileIO

from os_sdlc.text import MIB, hide

HEAD_BYTES = 7 * MIB
TAIL_BYTES = 128 * 1024
TAIL_CHARACTERS = 8000  # of a command's output, in its handoff
_TERMINAL_CODES = r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))"


def privately(path: str, flags: int) -> int:
    """An opener for a log, whose folder may be a link to one that others can read."""
    return os.open(path, flags, 0o600)


class Hider:
    """Hides values in a stream, where one may be split between two pieces."""

    def __init__(self, labels: dict[str, str]) -> None:
        # Latin-1 has one character for each byte, so any output comes back as it was.
        self._labels = {value.encode().decode("latin-1"): to for value, to in labels.items()}
        self._values = sorted(self._labels)
        self._longest = max(map(len, self._values), default=0)
        self._held = ""

    def take(self, data: bytes) -> bytes:
        """What can be passed on. An end that may be the start of a value waits for more."""
        if not self._labels:
            return data
        text = self._held + data.decode("latin-1")
        starts = range(max(0, len(text) - self._longest), len(text))
        cut = next((at for at in starts if self._begins_a_value(text[at:])), len(text))
        for value in self._values:  # never cut through one that is whole
            if (at := text.find(value, max(0, cut - len(value) + 1), cut + len(value) - 1)) >= 0:
                cut = at
        self._held = text[cut:]
        return hide(text[:cut], self._labels).encode("latin-1")

    def rest(self) -> bytes:
        text, self._held = self._held, ""
        return hide(text, self._labels).encode("latin-1")

    def _begins_a_value(self, text: str) -> bool:
        following = bisect_right(self._values, text)
        return following < len(self._values) and self._values[following].startswith(text)


class Log(FileIO):
    def __init__(
        self, path: str, *, append: bool = False, hiding: dict[str, str] | None = None
    ) -> None:
        """To `append` is to go on, from a new line, in what room the log has left."""
        self._tail, self._hider = bytearray(), Hider(hiding or {})
        super().__init__(path, "a+" if append else "w", opener=privately)
        earlier = os.fstat(self.fileno()).st_size if append else 0
        if earlier and os.pread(self.fileno(), 1, earlier - 1) != b"\n":
            self._store(b"\n")
        self._size = min(earlier, HEAD_BYTES)

    def add(self, data: bytes) -> None:
        self._add(self._hider.take(data))

    def _add(self, data: bytes) -> None:
        self._store(data[: max(0, HEAD_BYTES - self._size)])
        self._size += len(data)
        self._tail += data
        del self._tail[:-TAIL_BYTES]

    def close(self) -> None:
        if rest := self._hider.rest():
            self._add(rest)
        unwritten = self._size - HEAD_BYTES
        if unwritten > 0 and not self.closed:
            if unwritten > TAIL_BYTES:
                self._store(gap(unwritten - TAIL_BYTES))
            self._store(bytes(self._tail[-unwritten:]))
        with suppress(OSError):
            super().close()

    def _store(self, data: bytes) -> None:
        with suppress(OSError):  # a full disk must not change a command's verdict
            self.write(data)

    def tail(self, characters: int) -> str:
        """The end of the output as plain text."""
        return plain(self._tail)[-characters:]


def stderr_log_of(log: str) -> str:
    return f"{log.removesuffix('.log')}.stderr.log"


def gap(size: int) -> bytes:
    return b"\n[os-sdlc left out %d bytes here]\n" % size


def is_gap(line: bytes) -> bool:
    return bool(re.fullmatch(rb"\[os-sdlc left out \d+ bytes here]\n", line))


def tail_of(path: str, size: int = TAIL_BYTES) -> str:
    """The end of a log as plain text; nothing if it is gone."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return plain(file.read(size))
    return ""


def plain(output: bytes | bytearray) -> str:
    return re.sub(_TERMINAL_CODES, "", output.decode(errors="replace")).rstrip()
