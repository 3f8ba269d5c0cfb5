"""How a landing ends."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.model import Outcome
from os_sdlc.text import one_line

_NAMED = 10


class Result(StrEnum):
    LANDED = auto()
    NOTHING = auto()
    CONFLICT = auto()
    CHECK_FAILED = auto()
    BLOCKED = auto()


class Conflict(NamedTuple):
    path: str  # from the top of the worktree
    why: str


class Landing(NamedTuple):
    result: Result
    detail: str
    remedy: str | None = None
    commit: str | None = None
    conflicts: Sequence[Conflict] = ()
    script: Outcome | None = None  # how the check ended, or `prepare` if that failed
    set_aside: Sequence[str] = ()  # refs


class Blocked(Problem):
    def __init__(self, message: str, remedy: str) -> None:
        super().__init__("blocked", message, remedy)


class Stopped(Blocked):
    def __init__(self) -> None:
        super().__init__("the landing was stopped before the base moved", "land it again")


def some_of(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(map(one_line, paths[:_NAMED])) + more
