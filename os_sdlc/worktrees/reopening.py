"""When an agent was given a worktree in which a landing had been killed.

What is written there from then on is that agent's work, and no leftover of the landing.
"""

import math
import os
from contextlib import suppress

from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.locks import discard

JOURNAL, PHASE = "os-sdlc-landing", "phase"


def note(worktree: str) -> None:
    with suppress(OSError, ValueError):  # it was noted before, or the worktree is not here
        if os.path.exists(_path(worktree, PHASE)):
            open(_path(worktree), "x").close()


def time_of(worktree: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(_path(worktree))
    return math.inf


def forget(worktree: str) -> None:
    discard(_path(worktree))


def _path(worktree: str, name: str = "reopened") -> str:
    return os.path.join(git_folder(worktree), JOURNAL, name)
