"""How a landing ends."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.model import Json
from os_sdlc.text import one_line

_HOW_TO_MEND = """\
The merge is left open. Mend it by editing files alone: don't stage, commit, abort or reset.

- In a file with markers, the task's lines follow `<<<<<<<`, and the base's follow `=======`, up to
  `>>>>>>>`. Keep what both sides meant, and remove every marker line.
- A file with no markers stays in conflict until you write or delete it. To keep it as it is,
  `touch` it.

A later step finishes the merge."""


class Result(StrEnum):
    LANDED = auto()
    REVERTED = auto()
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
    set_aside: Sequence[str] = ()  # refs
    cause: str | None = None  # a `Cause`
    log: str | None = None  # of the run of the check that decided it
    report: str = ""  # what that run, or a git hook, printed
    gist: str | None = None  # the one line of the report that views quote
    is_mendable: bool = False  # whether an agent should be sent to mend what the report says
    # What shows when its reason is gone: `tasks` that must land, or the `paths` in a `checkout`.
    obstacle: Json | None = None
    joined: Sequence[str] = ()  # protected paths that `prepare` or a hook changed in `commit`

    @property
    def is_done(self) -> bool:
        return self.result in (Result.LANDED, Result.REVERTED, Result.NOTHING)

    def conflicts_in_words(self, worktree: str | None) -> str:
        """For whoever is to mend them."""
        listed = "\n".join(f"- {one_line(each.path, 4096)}: {each.why}" for each in self.conflicts)
        return f"These paths are from {worktree}:\n\n{listed}\n\n{_HOW_TO_MEND}"


class Blocked(Problem):
    def __init__(self, message: str, remedy: str, obstacle: Json | None = None) -> None:
        super().__init__("blocked", message, remedy)
        self.obstacle = obstacle


class Stopped(Blocked):
    def __init__(self) -> None:
        super().__init__("the landing was stopped before the base moved", "land it again")


class HookRefused(Blocked):
    def __init__(self, words: str, what: str = "commit") -> None:
        said = one_line(words[-2000:], 2000) or "it said nothing"
        super().__init__(
            f"a git hook refused the {what}: {said}", "mend what it reports, and land it again"
        )
        self.words = words


class Conflicted(Exception):
    def __init__(self, conflicts: Sequence[Conflict]) -> None:
        self.conflicts = conflicts


def blocked_by(problem: Problem) -> Landing:
    landing = Landing(Result.BLOCKED, problem.message, problem.remedy)
    if isinstance(problem, HookRefused):
        return landing._replace(report=problem.words[-8000:], is_mendable=True)
    return landing._replace(obstacle=problem.obstacle) if isinstance(problem, Blocked) else landing


def some_of(paths: Sequence[str], most: int = 10) -> str:
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(map(one_line, paths[:most])) + more
