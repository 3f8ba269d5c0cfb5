"""Bringing a checkout up to a base that moved, when that was cut short.

The user may have worked there since. So a file is rewritten only if it is the old one, is missing,
or is the start of the new one. Any other is theirs, and shows as their change.
"""

import os
from contextlib import suppress

from os_sdlc.system.git import Git
from os_sdlc.worktrees.landing.base_checkouts import file_above
from os_sdlc.worktrees.landing.history import Difference, differences


def catch_up(git: Git, old: str, new: str) -> None:
    """`git` works on a refreshed copy of the checkout's index."""
    changed_since = {each.path for each in differences(git, new, "HEAD")}
    staged, tags = _index(git)
    behind = [
        each
        for each in differences(git, old, new)
        if staged.get(each.path) == each.old and each.path not in changed_since
    ]
    edited = set(git.entries("diff-files", "--name-only", "--ignore-submodules"))
    files = [each for each in behind if not each.is_submodule and tags.get(each.path) != "S"]
    for each in files:
        is_old = tags.get(each.path) == "H" and each.path not in edited
        if not file_above(git.directory, each.path) and (is_old or _is_cut(git, each, new)):
            _remove(git.directory, each.path)
    lines = (f"{each.new or '0 ' + '0' * len(new)}\t{each.path}\0" for each in behind)
    git("update-index", "-z", "--index-info", stdin="".join(lines))
    if left_out := [each.path for each in behind if each.new and tags.get(each.path) == "S"]:
        git.for_paths(left_out, "update-index", "--skip-worktree")
    missing = [
        each.path
        for each in behind
        if each.new and each.path not in left_out and _is_free(git.directory, each.path)
    ]
    git.for_paths(missing, "checkout-index", "--index")


def _index(git: Git) -> tuple[dict[str, str], dict[str, str]]:
    """Each path's entry, and its tag: H if git watches the file, S if the checkout omits it."""
    entries, tags = {}, {}
    for line in git.entries("ls-files", "--stage", "-v"):
        about, _, path = line.partition("\t")
        tags[path], mode, id, stage = about.split()
        entries[path] = f"{mode} {id}" if stage == "0" else "unmerged"
    return entries, tags


def _is_cut(git: Git, change: Difference, commit: str) -> bool:
    path = os.path.join(git.directory, change.path)
    if not change.new or os.path.islink(path) or not os.path.isfile(path):
        return False
    whole = os.fsencode(git("cat-file", "--filters", f"{commit}:{change.path}")) + b"\n"
    with open(path, "rb") as file:
        return whole.startswith(file.read())


def _remove(checkout: str, path: str) -> None:
    with suppress(OSError):  # it stops at the first folder that holds anything else
        os.unlink(os.path.join(checkout, path))
        while path := os.path.dirname(path):
            os.rmdir(os.path.join(checkout, path))


def _is_free(checkout: str, path: str) -> bool:
    return not (os.path.lexists(os.path.join(checkout, path)) or file_above(checkout, path))
