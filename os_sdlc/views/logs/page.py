"""The entries of one reading, which stops when it has read enough."""

from collections.abc import Iterator
from datetime import datetime
from typing import Unpack

from os_sdlc.model import MIB, Dispatch, Implementation
from os_sdlc.model.log_rows import Details, EntryKind, LogEntry
from os_sdlc.system.tailing import Bookmark, Line, lines_after
from os_sdlc.text import time_or_none

PAGE_BYTES = MIB
_COST_OF_A_LINE = 100  # so that a page has a bounded number of them, however short


class PageFull(Exception):
    """Raised only between lines and between events, where the position is true."""


class Page:
    def __init__(self, *, raw: bool) -> None:
        self.raw = raw
        self.entries: list[LogEntry] = []
        self.branches: dict[tuple[int, str], str] = {}  # short names, by task and node
        self._spent = 0

    def add(
        self,
        kind: EntryKind,
        text: str,
        about: Dispatch | Implementation,
        time: datetime | None = None,
        **details: Unpack[Details],
    ) -> None:
        dispatch = about if isinstance(about, Dispatch) else None
        entry: LogEntry = {
            "kind": str(kind),
            "time": time_or_none(time),
            "implementation_id": dispatch.implementation_id if dispatch else about.id,
            "dispatch_id": dispatch.id if dispatch else None,
            "node": dispatch.node if dispatch else None,
            "text": text,
            **details,
        }
        if dispatch and (branch := self.branches.get((dispatch.implementation_id, dispatch.node))):
            entry["branch"] = branch
        self.entries.append(entry)

    def spend(self, size: int) -> None:
        self._spent += size + _COST_OF_A_LINE

    def stop_if_full(self) -> None:
        if self._spent >= PAGE_BYTES:
            raise PageFull

    def lines(
        self, path: str, bookmarks: dict[str, Bookmark], name: str, *, finished: bool
    ) -> Iterator[Line]:
        """A line counts as read once the next is asked for. A file that can't be read has none."""
        try:
            for line in lines_after(path, bookmarks.get(name, Bookmark()), finished=finished):
                self.stop_if_full()
                yield line
                bookmarks[name] = line.after
                self.spend(len(line.data))
        except OSError:
            return

    def add_line(
        self, kind: EntryKind, line: Line, dispatch: Dispatch, **details: Unpack[Details]
    ) -> None:
        if self.raw:
            text = line.data.decode(errors="surrogateescape")
            lacks_a_newline = line.ends and not text.endswith("\n")
            self.add(EntryKind.RAW, text + "\n" * lacks_a_newline, dispatch, **details)
        elif line.starts:
            self.add(kind, shortened(line.data.decode(errors="replace")), dispatch, **details)


def shortened(text: str, most: int = 20_000) -> str:
    text = text.rstrip()
    return text if len(text) <= most else f"{text[:most]}… (cut short)"
