"""Which conflicts are still open. Only the files tell, since an agent may not be able to stage."""

import os
import re
from collections import Counter
from collections.abc import Iterable

from os_sdlc.system.checkouts import git_folder, is_checkout
from os_sdlc.system.git import Git
from os_sdlc.worktrees.commit import Change, is_merging
from os_sdlc.worktrees.landing.results import Conflict

_MARKER = re.compile(rb"^((?:<{7,}|>{7,}|\|{7,})(?: [^\r\n]*)?|={7})\r?$", re.MULTILINE)
_OUR_MARKER = re.compile(rb">{7,} [0-9a-f]{40}")  # we merge the base by its id

MARKED = "it has conflict markers"
_UNMARKED = {
    "UD": "the task changed it, and the base deleted it",
    "DU": "the base changed it, and the task deleted it",
    "AU": "it has the task's version, and the base moved it or put something else there",
    "UA": "it has the base's version, and the task moved it or put something else there",
    "DD": "both sides moved it",
}
_UNMERGEABLE = "both sides changed it, and git can't merge it; it has the task's version"


def just_made(git: Git, changes: list[Change]) -> list[Conflict]:
    """The conflicts of a merge that has this moment stopped."""
    return [_described(git, each) for each in changes if each.is_unmerged]


def still_open(git: Git, changes: list[Change], base: str) -> list[Conflict]:
    """Those of the open merge that have markers, or that nobody has written, removed or staged."""
    # Git writes MERGE_HEAD after the files.
    merged_at = os.stat(os.path.join(git_folder(git.directory), "MERGE_HEAD")).st_ctime_ns
    found = {each.path: each for each in with_markers(git, (each.path for each in changes), base)}
    for each in changes:
        path = os.path.join(git.directory, each.path)
        is_there = each.is_unmerged and os.path.lexists(path)
        if is_there and (is_checkout(path) or os.lstat(path).st_ctime_ns <= merged_at):
            found.setdefault(each.path, _described(git, each))
    return sorted(found.values())


def with_markers(git: Git, paths: Iterable[str], base: str, tip: str = "HEAD") -> list[Conflict]:
    """The files with markers that a merge made, even if someone has committed them since.

    Markers that were written on purpose, as in a manual or a test, are not among them.
    """
    suspects = {path: markers for path in paths if (markers := _markers_in_file(git, path))}
    if not suspects:
        return []
    merges = [
        *map(str.split, git("rev-list", "--merges", "--parents", f"{base}..{tip}").splitlines())
    ]
    is_open = tip == "HEAD" and is_merging(git.directory)
    return [
        Conflict(path, MARKED)
        for path, markers in suspects.items()
        if _come_from_a_merge(git, path, markers, base, merges, is_open)
    ]


def _come_from_a_merge(
    git: Git, path: str, markers: Counter[bytes], base: str, merges: list[list[str]], is_open: bool
) -> bool:
    def held_by(*commits: str) -> Counter[bytes]:
        texts = (git.answer("cat-file", "blob", f"{commit}:{path}") for commit in commits)
        return Counter(_MARKER.findall(os.fsencode("\n".join(texts))))

    if any(map(_OUR_MARKER.match, markers - held_by(base))):
        return True
    if is_open and markers - held_by("HEAD", "MERGE_HEAD"):
        return True
    return any((markers & held_by(merge)) - held_by(*parents) for merge, *parents in merges)


def _described(git: Git, change: Change) -> Conflict:
    if change.state in ("UU", "AA") and _markers_in_file(git, change.path):
        return Conflict(change.path, MARKED)
    return Conflict(change.path, _UNMARKED.get(change.state, _UNMERGEABLE))


def _markers_in_file(git: Git, path: str) -> Counter[bytes]:
    path = os.path.join(git.directory, path)
    if os.path.islink(path) or not os.path.isfile(path):
        return Counter()
    with open(path, "rb") as file:
        start = file.read(8000)  # as much as git reads, to tell text from binary
        return Counter(() if b"\0" in start else _MARKER.findall(start + file.read()))
