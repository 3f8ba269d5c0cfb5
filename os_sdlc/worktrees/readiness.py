"""How far a worktree has been made ready. The records go when the worktree does."""

import os
from contextlib import suppress

from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.locks import discard


def mark_furnished(worktree: str) -> None:
    open(_record(worktree, "furnished"), "wb").close()


def is_furnished(worktree: str) -> bool:
    return os.path.exists(_record(worktree, "furnished"))


def mark_prepared(worktree: str, command: str) -> None:
    with open(_record(worktree, "prepared"), "wb") as file:
        file.write(os.fsencode(command))


def mark_unprepared(worktree: str) -> None:
    discard(_record(worktree, "prepared"))


def is_prepared(worktree: str, command: str) -> bool:
    with suppress(OSError), open(_record(worktree, "prepared"), "rb") as file:
        return file.read() == os.fsencode(command)
    return False


def _record(worktree: str, name: str) -> str:
    return os.path.join(git_folder(worktree), f"os-sdlc-{name}")
