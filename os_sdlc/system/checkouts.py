"""Finding git checkouts from their files alone, since every hook asks and git takes too long."""

import os
import re
from collections.abc import Iterable, Iterator

from os_sdlc.errors import Problem


def folders_above(start: str) -> Iterator[str]:
    """`start` itself, and then each of its parents."""
    try:
        folder, child = os.path.realpath(start), "."
    except FileNotFoundError:
        message = "the current directory no longer exists, so nothing was done"
        raise Problem("no_directory", message, "cd to the repository, and run this again") from None
    while child:
        yield folder
        folder, child = os.path.split(folder)


def checkout_of(start: str) -> str | None:
    """The top of the checkout that git would find from `start`."""
    ceilings = filter(os.path.isabs, os.environ.get("GIT_CEILING_DIRECTORIES", "").split(":"))
    too_high = set(map(os.path.realpath, ceilings))
    for folder in folders_above(start):
        if is_checkout(folder):
            return folder
        if os.path.dirname(folder) in too_high:
            break
    return None


def is_checkout(folder: str) -> bool:
    """A `.git` folder counts only if it holds a repository: sandboxes leave empty ones behind."""
    dot_git = os.path.join(folder, ".git")
    return os.path.isfile(dot_git) or is_git_folder(dot_git)


def is_git_folder(folder: str) -> bool:
    return all(os.path.lexists(os.path.join(folder, name)) for name in ("HEAD", "objects", "refs"))


def is_python_environment(folder: str) -> bool:
    """Whether it is the top of a virtual environment, or of one of conda's."""
    return any(os.path.exists(os.path.join(folder, sign)) for sign in ("pyvenv.cfg", "conda-meta"))


def git_folder(checkout: str) -> str:
    """Where the checkout's own HEAD and index are."""
    dot_git = os.path.join(checkout, ".git")
    return dot_git if os.path.isdir(dot_git) else path_in(dot_git, prefix="gitdir:")


def common_git_folder(checkout: str) -> str:
    """Where the branches and objects are, which all worktrees share."""
    return path_in(os.path.join(git_folder(checkout), "commondir"))


def repository_of(checkout: str) -> str:
    """The main checkout; or the git folder, if that doesn't say where its main checkout is."""
    if os.path.isdir(os.path.join(checkout, ".git")):
        return checkout
    common = common_git_folder(checkout)
    if not is_git_folder(common):
        return checkout
    if os.path.basename(common) == ".git":
        return os.path.dirname(common)
    # A submodule's git folder names its checkout. A sparse checkout moves that to the second file.
    settings = "\n".join(
        _read(os.path.join(common, name)) for name in ("config", "config.worktree")
    )
    if named := re.findall(r'(?mi)^\s*worktree\s*=\s*"?(.*?)"?\s*$', settings):
        return os.path.realpath(os.path.join(common, re.sub(r"\\(.)", r"\1", named[-1])))
    return common


def branch_of(checkout: str) -> str | None:
    head = _read(os.path.join(git_folder(checkout), "HEAD"))
    return head.partition("ref: refs/heads/")[2].strip() or None


def path_in(file: str, prefix: str = "") -> str:
    """The path that one of git's pointer files holds. If it is missing, the file's own folder."""
    written = _read(file).removeprefix(prefix).strip()
    return os.path.realpath(os.path.join(os.path.dirname(file), written))


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except (FileNotFoundError, NotADirectoryError):
        return ""


def is_among(path: str, names: Iterable[str]) -> bool:
    """Whether it is or is inside one of these lower-case paths, in any folder and in any case."""
    return any(f"/{name}/" in f"/{path.lower()}/" for name in names)
