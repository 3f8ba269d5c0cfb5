"""The files in a worktree that are not the task's work, and so are never committed.

They are what `prepare` or the check made, and what we copied in. The list is kept in the
worktree's own git folder, so it goes when they do. Paths are from the top of the worktree, and one
that ends in a slash stands for all that is in that folder.
"""

import os
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob

from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.git import GitFailed, git_entries
from os_sdlc.system.heartbeat import BEAT_SECONDS, keeping_fresh

# An ignored folder, which may hold a hundred thousand files, is listed as one entry.
_STATUS = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignored=matching")
_SURELY_DEAD_SECONDS = 10


def record(worktree: str, paths: Iterable[str]) -> None:
    # Appended in one write, since the branches of a node may record at the same time.
    if new := set(paths) - _read(_list_file(worktree)):
        with open(_list_file(worktree), "ab", buffering=0) as file:
            file.write(_encoded(new))


def listed(worktree: str) -> set[str]:
    """They include what a script has made that still runs, or whose gate was killed."""
    found = _read(_list_file(worktree))
    for note in _notes(worktree):
        found |= _made_since(worktree, note)
    return found


def record_after_kills(worktree: str) -> None:
    """Do this before any script runs: one that rewrites those files would hide their age."""
    for note in _notes(worktree):
        record(worktree, _made_since(worktree, note))
        with suppress(FileNotFoundError):
            if os.path.getmtime(note) < time.time() - _SURELY_DEAD_SECONDS:
                os.unlink(note)


def includes(byproducts: Container[str], path: str) -> bool:
    """Whether what `listed` gave has this path, or a folder that it is in."""
    folders = (path[: end + 1] for end, character in enumerate(path) if character == "/")
    return path in byproducts or any(folder in byproducts for folder in folders)


@contextmanager
def noting(worktree: str) -> Iterator[None]:
    """Record the files that appear while the block runs."""
    record_after_kills(worktree)
    before, name = untracked(worktree), os.urandom(4).hex()
    with open(draft := f"{_list_file(worktree)}-draft-{name}", "wb") as file:
        file.write(_encoded(before))
    os.replace(draft, note := f"{_list_file(worktree)}-before-{name}")
    try:
        with keeping_fresh(note):
            yield
    finally:
        with suppress(GitFailed, OSError):  # the block may have removed the worktree
            record(worktree, untracked(worktree) - before)
            os.unlink(note)


def untracked(worktree: str) -> set[str]:
    """The paths that git does not track, ignored ones too."""
    entries = git_entries(worktree, "status", *_STATUS, "--ignore-submodules")
    return {entry[3:] for entry in entries if entry[0] in "?!"}


def _notes(worktree: str) -> list[str]:
    """Each lists what was there before a script began. Its time is when that last showed life."""
    return glob(f"{escape(_list_file(worktree))}-before-*")


def _made_since(worktree: str, note: str) -> set[str]:
    try:
        before, ended_at = _read(note), os.path.getmtime(note) + 3 * BEAT_SECONDS
    except FileNotFoundError:  # its script has just ended
        return _read(_list_file(worktree))
    made = set()
    for path in untracked(worktree) - before:
        with suppress(FileNotFoundError):
            if os.lstat(os.path.join(worktree, path)).st_ctime <= ended_at:
                made.add(path)
    return made


def _read(list_file: str) -> set[str]:
    with suppress(FileNotFoundError), open(list_file, "rb") as file:
        return set(os.fsdecode(file.read()).split("\0")[:-1])
    return set()


def _list_file(worktree: str) -> str:
    return os.path.join(git_folder(worktree), "os-sdlc-byproducts")


def _encoded(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in sorted(paths))
