"""Git's own list of a repository's worktrees."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from os_sdlc.system import checkouts
from os_sdlc.system.git import Git, git


class Listed(NamedTuple):
    path: str
    branch: str | None


def listed(repository: str) -> list[Listed]:
    """The main checkout too, and those whose folders are gone."""
    found = []
    for entry in git(repository, "worktree", "list", "--porcelain").split("\n\n")[:-1]:
        path = entry.partition("\nHEAD ")[0].removeprefix("worktree ")
        branch = entry.partition("\nbranch refs/heads/")[2].partition("\n")[0]
        found.append(Listed(path, branch or None))
    return found


def add_worktree(repository: Git, worktree: str, branch: str) -> Git:
    with one_at_a_time(repository.directory):
        repository("worktree", "add", "--quiet", worktree, branch)
    return repository.at(worktree)


def forget_deleted(repository: str, branch: str) -> None:
    """Git still lists a worktree that was deleted by hand, and keeps its branch for it."""
    for each in listed(repository):
        if each.branch == branch and not os.path.exists(each.path):
            git(repository, "worktree", "remove", each.path)


@contextmanager
def one_at_a_time(repository: str) -> Iterator[None]:
    """Git has no lock on the list, and dies if it reads an entry that another git is writing."""
    is_bare = checkouts.is_git_folder(repository)
    folder = repository if is_bare else checkouts.common_git_folder(repository)
    descriptor = os.open(os.path.join(folder, "os-sdlc-worktrees"), os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
