"""The user's checkouts that have the base checked out, and what in them is in a landing's way."""

import os
from collections.abc import Iterator, Sequence, Set
from glob import escape, glob

from os_sdlc.system import checkouts
from os_sdlc.system.git import Git
from os_sdlc.text import quoted
from os_sdlc.worktrees.landing.history import Difference
from os_sdlc.worktrees.landing.results import Blocked, some_of
from os_sdlc.worktrees.registry import one_at_a_time

MOVE_IT_AWAY = "commit that work, or move it away, and land it again"
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


def checkouts_of(git: Git, base: str, main_checkouts: Sequence[str]) -> list[str]:
    """`git` is in the common folder. If that lies apart, git does not know the main checkout."""
    common = git.directory
    _refuse_a_rebase_of(base, common)
    found = []
    with one_at_a_time(common):
        listed = git("worktree", "list", "--porcelain")
    for place, entry in enumerate(listed.split("\n\n")):
        first, *others = entry.split("\n")
        if f"branch refs/heads/{base}" not in others:
            continue
        path = first.removeprefix("worktree ")
        if place == 0:
            candidates = (path, *main_checkouts)
            found.append(_main_checkout(base, common, candidates))
        elif checkouts.common_git_folder(path) == common:  # it may have been deleted by hand
            found.append(path)
    return found


def _main_checkout(base: str, common: str, candidates: Sequence[str]) -> str:
    for path in candidates:
        if checkouts.is_checkout(path) and checkouts.git_folder(path) == common:
            return path
    raise Blocked(f"{base} is checked out, and git does not say where", "land it from there")


def _refuse_a_rebase_of(base: str, common: str) -> None:
    """A checkout that rebases the base is on no branch, and will put the base where it ends."""
    for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
        for path in glob(os.path.join(escape(common), pattern)):
            with open(path, errors="surrogateescape") as file:
                if file.read().strip() == f"refs/heads/{base}":
                    remedy = "finish or abort that rebase, and land it again"
                    raise Blocked(f"a rebase of {base} is under way", remedy)


def refuse_what_is_under_way(git: Git, *, but: str = "") -> None:
    checkout, folder = git.directory, checkouts.git_folder(git.directory)
    has_reftable = os.path.isdir(os.path.join(folder, "reftable"))  # some are then refs, not files
    for name, what in _UNDER_WAY.items():
        is_a_ref = has_reftable and name.isupper() and git.answer("rev-parse", "--verify", name)
        if what != but and (is_a_ref or os.path.exists(os.path.join(folder, name))):
            abort = f"git -C {quoted(checkout)} {what} --abort"
            remedy = f"finish it, or give it up with `{abort}`; then land it again"
            raise Blocked(f"a {what} is under way in {checkout}", remedy)


def refuse_to_overwrite(checkout: str, edited: Set[str], changes: Sequence[Difference]) -> None:
    in_the_way = [each.path for each in changes if each.path in edited]
    in_the_way += untracked_in_the_way(checkout, changes)
    if in_the_way:
        paths = sorted(set(in_the_way))
        message = f"uncommitted work in {checkout} is in the way: {some_of(paths)}"
        raise Blocked(message, MOVE_IT_AWAY, {"checkout": checkout, "paths": paths})


def untracked_in_the_way(checkout: str, changes: Sequence[Difference]) -> list[str]:
    """What stands where a new file must go. Git itself would overwrite an ignored file."""
    going = {each.path for each in changes if not each.new}
    found = {
        path
        for each in changes
        if each.new and (not each.old or each.old[:2] != each.new[:2])
        for path in _standing_at(checkout, each)
    }
    # Where case is ignored, a file that is renamed from `a` to `A` seems to stand in its own way.
    renamed = {path.casefold(): os.path.join(checkout, path) for path in going}
    return sorted(
        path
        for path in found - going
        if not _is_one_file(os.path.join(checkout, path), renamed.get(path.casefold()))
    )


def file_above(checkout: str, path: str) -> str | None:
    """The file or link that stands where one of the path's folders must be."""
    while path := os.path.dirname(path):
        whole = os.path.join(checkout, path)
        if os.path.islink(whole) or (os.path.exists(whole) and not os.path.isdir(whole)):
            return file_above(checkout, path) or path
    return None


def _standing_at(checkout: str, change: Difference) -> Iterator[str]:
    whole = os.path.join(checkout, change.path)
    if above := file_above(checkout, change.path):
        yield above
    elif os.path.isdir(whole) and not os.path.islink(whole):
        if not change.is_submodule:
            yield from _files_under(checkout, change.path)
    elif os.path.lexists(whole) and not change.old:
        yield change.path


def _files_under(checkout: str, folder: str) -> Iterator[str]:
    for entry in list(os.scandir(os.path.join(checkout, folder))):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_under(checkout, f"{folder}/{entry.name}")
        else:
            yield f"{folder}/{entry.name}"


def _is_one_file(path: str, other: str | None) -> bool:
    if not (other and os.path.lexists(other)):
        return False
    return os.path.samestat(os.lstat(path), os.lstat(other))
