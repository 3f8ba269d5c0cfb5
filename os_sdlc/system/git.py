"""Running git."""

import os
import subprocess
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import checkout_of
from os_sdlc.text import one_line

# Git sets these for its own hooks, and they would point it away from the directory that we name.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Checkout(NamedTuple):
    """What a directory holds now. Each field is None where git can't tell."""

    branch: str | None = None
    commit: str | None = None
    dirty: bool | None = None


def git(directory: str, *arguments: str) -> str:
    # No optional locks: an agent may be using the index. No monitor: it is a repository's command.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", directory]
    try:
        done = subprocess.run(
            [*command, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={name: value for name, value in os.environ.items() if name not in _REDIRECTS},
            check=False,
        )
    except FileNotFoundError:
        raise Problem("git_failed", "git is not on PATH", "install git") from None
    if done.returncode:
        message = f"git {arguments[0]} failed in {directory}: {one_line(os.fsdecode(done.stderr))}"
        raise Problem("git_failed", message, "mend what git reports, and run this again")
    return os.fsdecode(done.stdout)


def inspect(directory: str) -> Checkout:
    if not checkout_of(directory):
        return Checkout()
    try:
        # Named outright, because status.showUntrackedFiles=no would make new files look saved.
        status = git(directory, "status", "--porcelain=v2", "--branch", "--untracked-files=normal")
    except Problem:
        return Checkout()
    lines = status.splitlines()
    headers = dict(line.split(" ", 2)[1:] for line in lines if line.startswith("# "))
    branch, commit = headers["branch.head"], headers["branch.oid"]
    return Checkout(
        branch=None if branch == "(detached)" else branch,
        commit=None if commit == "(initial)" else commit,
        dirty=len(lines) > len(headers),
    )
