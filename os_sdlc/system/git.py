"""Running git."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import checkout_of
from os_sdlc.text import one_line

# No optional locks: an agent may be using the index. No monitor: it is a repository's command.
_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false")
# Git sets these for its own hooks, and they would point it away from the directory that we name.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# Named outright, because status.showUntrackedFiles=no would make new files look saved.
_STATUS = ("status", "--porcelain=v2", "--branch", "--untracked-files=normal")
_AT_ONCE = 10


class Checkout(NamedTuple):
    """What a directory holds now. Each field is None where git can't tell."""

    branch: str | None = None
    commit: str | None = None
    dirty: bool | None = None


def git(directory: str, *arguments: str) -> str:
    import subprocess

    try:
        done = subprocess.run(
            [*_GIT, "-C", directory, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=_environment(),
            check=False,
        )
    except FileNotFoundError:
        raise Problem("git_failed", "git is not on PATH", "install git") from None
    if done.returncode:
        message = f"git {arguments[0]} failed in {directory}: {one_line(os.fsdecode(done.stderr))}"
        raise Problem("git_failed", message, "mend what git reports, and run this again")
    return os.fsdecode(done.stdout)


def inspect(directory: str) -> Checkout:
    return inspect_all([directory])[directory]


def inspect_all(directories: Iterable[str]) -> dict[str, Checkout]:
    """Several at a time, since each takes as long as its checkout is large."""
    found = dict.fromkeys(directories, Checkout())
    checkouts = list(filter(checkout_of, found))
    for first in range(0, len(checkouts), _AT_ONCE):
        started = {each: _start_status(each) for each in checkouts[first : first + _AT_ONCE]}
        found |= {each: _read_status(*child) for each, child in started.items() if child}
    return found


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTS}


def _start_status(directory: str) -> tuple[int, int] | None:
    """Its process id, and a pipe with its output. None if git is missing."""
    # Importing `subprocess` takes longer than git does, and `next-step` would pay it each time.
    reader, writer = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_RDWR, 0)]
    command = [*_GIT, "-C", directory, *_STATUS]
    try:
        return os.posix_spawnp("git", command, _environment(), file_actions=streams), reader
    except FileNotFoundError:
        os.close(reader)
        return None
    finally:
        os.close(writer)


def _read_status(process_id: int, reader: int) -> Checkout:
    with open(reader, "rb") as output:
        lines = list(map(os.fsdecode, output.read().splitlines()))
    _, failed = os.waitpid(process_id, 0)
    if failed:
        return Checkout()
    headers = dict(line.split(" ", 2)[1:] for line in lines if line.startswith("# "))
    branch, commit = headers["branch.head"], headers["branch.oid"]
    return Checkout(
        branch=None if branch == "(detached)" else branch,
        commit=None if commit == "(initial)" else commit,
        dirty=len(lines) > len(headers),
    )
