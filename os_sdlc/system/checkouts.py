"""Finding git checkouts from their files alone, since every hook asks and git takes too long."""

import os

from os_sdlc.errors import Problem


def nearest_with(name: str, start: str) -> str | None:
    """The closest folder, at or above `start`, that holds `name`."""
    try:
        folder = os.path.realpath(start)
    except FileNotFoundError:
        message = "the current directory no longer exists, so nothing was done"
        raise Problem("no_directory", message, "cd to the repository, and run this again") from None
    while not os.path.exists(os.path.join(folder, name)):
        folder, child = os.path.split(folder)
        if not child:
            return None
    return folder


def checkout_of(start: str) -> str | None:
    return nearest_with(".git", start)


def main_checkout(checkout: str) -> str:
    """The folder that all worktrees of a repository share: for a bare one, its git folder."""
    pointer = os.path.join(checkout, ".git")
    if os.path.isdir(pointer):
        return checkout
    git_dir = _resolve(checkout, _read(pointer).removeprefix("gitdir:"))
    common = _resolve(git_dir, _read(os.path.join(git_dir, "commondir")))
    if os.path.basename(common) == ".git":
        return os.path.dirname(common)
    for line in _read(os.path.join(common, "config")).splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "worktree":  # a submodule
            return _resolve(common, value)
    return common if os.path.isdir(common) else checkout


def _resolve(base: str, path: str) -> str:
    return os.path.realpath(os.path.join(base, path.strip()))


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except FileNotFoundError:
        return ""
