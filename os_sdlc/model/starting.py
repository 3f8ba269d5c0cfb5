"""A task before it is stored: as a list gives it, and with all that the ledger needs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from os_sdlc.model import Map, Place


class NewTask(NamedTuple):
    """The fields are as in `Task`."""

    id: int
    text: str
    map: Map
    place: Place
    key: str | None
    priority: int
    after: Sequence[int]
    base: str | None = None
    start_ref: str | None = None
    start_commit: str | None = None
    parent_id: int | None = None
    parent_dispatch_id: int | None = None
    remote: str | None = None


class Blocker(NamedTuple):
    """What a task waits for, by another tool's file. It may be done, or be in no file."""

    key: str
    is_open: bool | None = None  # None if the record doesn't say
    part_of: str = ""  # for a subtask, the key of its task
    is_implied: bool = False  # if it would close a cycle, it gives way


class Entry(NamedTuple):
    """One task. Where a field is None, the command's flag decides."""

    line: int
    text: str
    key: str = ""  # empty until it gets one from its text
    after: Sequence[tuple[str, int]] | None = None  # each id or key, with its line
    priority: int | None = None
    map: str | None = None
    vars: Mapping[str, str] = {}
    lines: Mapping[str, int] = {}  # where each field is written
    blockers: Sequence[Blocker] = ()
    name: str = ""  # what other records call it
    alias: str = ""  # another key that an earlier load may have given it
    file: str = ""  # set if the backlog is a folder

    def line_of(self, field: str) -> int:
        return self.lines.get(field, self.line)
