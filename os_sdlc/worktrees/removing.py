"""Removing a worktree, once the caller has decided that it may go."""

import shutil

from os_sdlc.system import checkouts
from os_sdlc.system.git import git, git_or_nothing
from os_sdlc.worktrees.unsaved import checkouts_in


def remove(worktree: str, *, connected: bool) -> None:
    if not connected:  # git would act on whatever checkout lies above it
        shutil.rmtree(worktree)
        return
    common = checkouts.common_git_folder(worktree)
    for nested in reversed(checkouts_in(worktree)[1:]):
        if checkouts.common_git_folder(nested) == common:  # or git would go on listing it
            git_or_nothing(common, "worktree", "remove", "--force", nested)
    git(common, "worktree", "remove", "--force", worktree)  # unforced, git refuses submodules
