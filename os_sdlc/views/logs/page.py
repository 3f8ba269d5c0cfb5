"""One reading's entries, and the position from which the next goes on.

A position names no file to open, so it can be handed out.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Unpack

from os_sdlc.errors import WrongUsage
from os_sdlc.ledger.connection import MAX_ID
from os_sdlc.model import Dispatch, Json, Task
from os_sdlc.model.replies import Details, EntryKind, LogEntry
from os_sdlc.system.files import Bookmark, Line, lines_after
from os_sdlc.text import MIB, hide, time_or_none

PAGE_BYTES = MIB
_COST_OF_A_LINE = 100  # so that a page has a bounded number of them, however short


class PageFull(Exception):
    """Raised only between lines and between events, where the position is true."""


class Page:
    def __init__(self, *, raw: bool, hiding: dict[str, str]) -> None:
        self._hiding = hiding  # a host's own transcript still has them
        self.raw = raw
        self.entries: list[LogEntry] = []
        self.branches: dict[tuple[int, str], str] = {}  # short names, by task and node
        self._spent = 0

    def add(
        self,
        kind: EntryKind,
        text: str,
        about: Dispatch | Task,
        time: datetime | None = None,
        **details: Unpack[Details],
    ) -> None:
        dispatch = about if isinstance(about, Dispatch) else None
        entry: LogEntry = {
            "kind": str(kind),
            "time": time_or_none(time),
            "implementation_id": dispatch.task_id if dispatch else about.id,
            "dispatch_id": dispatch.id if dispatch else None,
            "node": dispatch.node if dispatch else None,
            "text": hide(text, self._hiding),
            **details,
        }
        if dispatch and (branch := self.branches.get((dispatch.task_id, dispatch.node))):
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


@dataclass
class StepPosition:
    announced: bool = False
    files: dict[str, Bookmark] = field(default_factory=dict)  # by a name for each
    format: str | None = None  # the host whose records were found in its log
    memory: dict[str, str] = field(default_factory=dict)  # its narrator's
    notices: list[str] = field(default_factory=list)  # those that are given only once
    gate_commands: list[str] = field(default_factory=list)  # the agent's, with no gate found yet
    in_gate_command: bool = False  # the latest of them has no result yet
    open_gates: list[int] = field(default_factory=list)
    told_gates: list[int] = field(default_factory=list)


@dataclass
class Position:
    event: int = 0
    steps: dict[int, StepPosition] = field(default_factory=dict)  # those that have not ended
    waits: list[str] = field(default_factory=list)  # what it was last said to wait for
    descendants: dict[int, "Position"] = field(default_factory=dict)

    def saved(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))


def restored(saved: str | None) -> Position:
    if saved is None:
        return Position()
    try:
        return _position(json.loads(saved))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise WrongUsage("`after` is not a position that `logs` gave.") from None


def _position(fields: Json) -> Position:
    steps = {int(id): StepPosition(**step) for id, step in fields["steps"].items()}
    for step in steps.values():
        step.files = {name: Bookmark(*map(_count, at)) for name, at in step.files.items()}
    below = {int(id): _position(each) for id, each in fields.get("descendants", {}).items()}
    return Position(_count(fields["event"]), steps, list(fields["waits"]), below)


def _count(value: object) -> int:
    if not (isinstance(value, int) and 0 <= value <= MAX_ID):
        raise ValueError(value)
    return value
