"""The files in a worktree that are not the task's work, and so are never committed.

They are what `prepare` or the check made, and what we copied in. The list is kept in the
worktree's own git folder, so it goes when they do. Paths are from the top of the worktree, and one
that ends in a slash stands for all that is in that folder.
"""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress

from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.git import GitFailed, git_entries

# An ignored folder, which may hold a hundred thousand files, is listed as one entry.
_STATUS = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignored=matching")


def record(worktree: str, paths: Iterable[str]) -> None:
    # Appended in one write, since the branches of a node may record at the same time.
    if new := set(paths) - listed(worktree):
        with open(_list_file(worktree), "ab", buffering=0) as file:
            file.write(_encoded(new))


def listed(worktree: str) -> set[str]:
    with suppress(FileNotFoundError), open(_list_file(worktree), "rb") as file:
        return set(os.fsdecode(file.read()).split("\0")[:-1])
    return set()


def includes(byproducts: Container[str], path: str) -> bool:
    """Whether what `listed` gave has this path, or a folder that it is in."""
    folders = (path[: end + 1] for end, character in enumerate(path) if character == "/")
    return path in byproducts or any(folder in byproducts for folder in folders)


@contextmanager
def noting(worktree: str) -> Iterator[None]:
    """Record the files that appear while the block runs."""
    before = untracked(worktree)
    try:
        yield
    finally:
        with suppress(GitFailed, OSError):  # the block may have removed the worktree
            record(worktree, untracked(worktree) - before)


def untracked(worktree: str) -> set[str]:
    """The paths that git does not track, ignored ones too."""
    entries = git_entries(worktree, "status", *_STATUS, "--ignore-submodules")
    return {entry[3:] for entry in entries if entry[0] in "?!"}


def _list_file(worktree: str) -> str:
    return os.path.join(git_folder(worktree), "os-sdlc-byproducts")


def _encoded(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in sorted(paths))
