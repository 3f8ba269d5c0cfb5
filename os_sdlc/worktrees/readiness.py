"""Which `prepare` command has passed in a worktree. The record goes when the worktree does."""

import os
from contextlib import suppress

from os_sdlc.system.checkouts import git_folder


def mark_prepared(worktree: str, command: str) -> None:
    with open(_record(worktree), "wb") as file:
        file.write(os.fsencode(command))


def is_prepared(worktree: str, command: str) -> bool:
    with suppress(OSError), open(_record(worktree), "rb") as file:
        return file.read() == os.fsencode(command)
    return False


def _record(worktree: str) -> str:
    return os.path.join(git_folder(worktree), "os-sdlc-prepared")
