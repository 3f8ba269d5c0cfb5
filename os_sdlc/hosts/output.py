"""Reading what a headless agent prints, as it arrives and in bounded memory."""

import re
from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import MAX_TEXT_BYTES, Json
from os_sdlc.system.logs import HEAD_BYTES, TAIL_BYTES, gap
from os_sdlc.transcripts.fields import json_lines

_EXHAUSTED = (
    r"(?i)(?<![\w./:-])(429|rate[ _-]limit(ed|_error|_exceeded)?|(insufficient_)?quota|usage limit"
    r"|hit your .{0,20}limit|credit balance)(?![\w/]|\.\w)"
)
_LONGEST_LINE = 7 * MAX_TEXT_BYTES  # JSON can spell one byte with six
_EARLIER_MESSAGES = 4


class Report(NamedTuple):
    """What a headless agent has said so far, and how it says that it ended."""

    message: str = ""  # its last words
    error: str | None = None
    usage: Usage = Usage()
    conclusive: bool = False  # it did no more work after `message`, so a verdict there can count
    finished: bool = False  # the host has nothing left to do but exit
    earlier: tuple[str, ...] = ()  # messages before it that may be handoffs

    @property
    def exhausted(self) -> bool:
        return bool(re.search(_EXHAUSTED, self.error or ""))


class Reader(Protocol):
    def feed(self, data: bytes) -> None:
        """Take the next piece of stdout, which may end anywhere."""

    def report(self) -> Report: ...


class PlainReader:
    """For `--agent-command`, whose whole stdout is its message. Past the limit, the middle goes."""

    def __init__(self) -> None:
        self._size = 0
        self._head = bytearray()
        self._tail = bytearray()

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        self._head += data[: MAX_TEXT_BYTES - len(self._head)]
        self._tail += data
        del self._tail[:-TAIL_BYTES]

    def report(self) -> Report:
        kept = self._head
        if self._size > MAX_TEXT_BYTES:
            kept = kept[:HEAD_BYTES] + gap(self._size - HEAD_BYTES - TAIL_BYTES) + self._tail
        return Report(kept.decode("utf-8-sig", errors="replace"), conclusive=True)


class EventReader(ABC):
    """For a host that prints a JSON object on each line."""

    def __init__(self) -> None:
        self._report = Report()
        self._line = bytearray()

    @abstractmethod
    def _take(self, event: Json) -> None: ...

    def feed(self, data: bytes) -> None:
        *ends, start = data.split(b"\n")
        for end in ends:
            self._line += end
            self._take_line()
            self._line.clear()
        if len(self._line) < _LONGEST_LINE:
            self._line += start

    def report(self) -> Report:
        if self._line.endswith(b"}"):  # the last line may lack its newline
            self._take_line()
        return self._report

    def _take_line(self) -> None:
        for event in json_lines(self._line.decode(errors="replace")):
            self._line.clear()
            self._take(event)

    def _said(self, text: str, *, conclusive: bool) -> None:
        """Blank words replace nothing."""
        if not text.strip():
            return
        before, earlier = self._report.message, self._report.earlier
        if text != before and "verdict" in before.lower():
            earlier = (*earlier, before)[-_EARLIER_MESSAGES:]
        self._report = self._report._replace(message=text, conclusive=conclusive, earlier=earlier)
