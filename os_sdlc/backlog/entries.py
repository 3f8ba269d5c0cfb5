"""A backlog's tasks as they were written, and the problems found in them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from os_sdlc.errors import Problem
from os_sdlc.mapfile.mistakes import InvalidMap, Mistake, Mistakes
from os_sdlc.model import MIB

MAX_TASKS = 10_000
MAX_BYTES = 64 * MIB


class Entry(NamedTuple):
    """One task. Where a field is None, the command's flag decides."""

    line: int
    task: str
    key: str = ""  # empty until it gets one from its text
    after: Sequence[tuple[str, int]] | None = None  # each id or key, with its line
    priority: int | None = None
    map: str | None = None
    vars: Mapping[str, str] = {}
    lines: Mapping[str, int] = {}  # where each field is written

    def line_of(self, field: str) -> int:
        return self.lines.get(field, self.line)


class InvalidBacklog(InvalidMap):
    def __init__(self, path: str, mistakes: list[Mistake]) -> None:
        super().__init__(path, mistakes)
        self.code = "invalid_backlog"


class BacklogMistakes(Mistakes):
    def stop(self, line: int, message: str, remedy: str) -> NoReturn:
        raise InvalidBacklog(self.path, [*self._found, Mistake(line, message, remedy)])

    def raise_any(self) -> None:
        if self._found:
            raise InvalidBacklog(self.path, self._found)


def too_many(path: str) -> Problem:
    message = f"the backlog {path} is over the limit of {MAX_TASKS:,} tasks"
    return Problem("too_large", message, "split it, and start each part by itself")
