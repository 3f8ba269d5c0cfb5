"""What git's history says about a task and its base. Nothing here changes anything."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from os_sdlc.model import Task
from os_sdlc.system.git import Git
from os_sdlc.worktrees.commit import work_tree
from os_sdlc.worktrees.landing.results import Landing, Result
from os_sdlc.worktrees.registry import is_connected

SUBMODULE = "160000"
NOTHING = Landing(Result.NOTHING, "it changed nothing")


class Difference(NamedTuple):
    """A path that differs between two commits. An entry is `MODE ID`, or None if it is absent."""

    path: str
    old: str | None
    new: str | None

    @property
    def is_submodule(self) -> bool:
        return (self.new or self.old or "").startswith(SUBMODULE)


def differences(git: Git, old: str, new: str) -> list[Difference]:
    fields = git.entries("diff-tree", "-r", "--no-renames", "--ignore-submodules=none", old, new)
    found = []
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, change = about.removeprefix(":").split()
        before = None if change == "A" else f"{old_mode} {old_id}"
        found.append(Difference(path, before, None if change == "D" else f"{new_mode} {new_id}"))
    return found


def tip_of(git: Git, branch: str) -> str:
    """Nothing, if there is no such branch."""
    return git.answer("show-ref", "--verify", "--hash", f"refs/heads/{branch}")


def have_one_tree(git: Git, one: str, other: str) -> bool:
    return (
        one == other
        or len(set(git("rev-parse", f"{one}^{{tree}}", f"{other}^{{tree}}").split())) == 1
    )


def merge_subject(task: Task, base: str | None) -> str:
    """Of a merge of the base into the task. Git words it so too, when a person makes one."""
    return f"Merge branch '{base}' into {task.branch}"


def start_of(git: Git, task: Task) -> str | None:
    """Where its own work begins. An older ledger doesn't say, but the branch's reflog may."""
    if task.start_commit:
        return task.start_commit
    log = git.answer("log", "--walk-reflogs", "--format=%H %gs", f"refs/heads/{task.branch}", "--")
    commit, _, what = log.rpartition("\n")[2].partition(" ")
    return commit if what.startswith("branch: Created") else None


def without_a_merge(git: Git, task: Task, tip: str, base: str) -> Landing | None:
    """How the landing ends if the task changed nothing, or the base has its commits already."""
    start = start_of(git, task)
    if start and not task.landed_commit and have_one_tree(git, start, tip):
        return NOTHING
    if git.is_ancestor(tip, base):
        return already_on(task, _commit_that_brought(git, tip, base))
    return None


def with_no_difference(git: Git, task: Task, tip: str, base: str) -> Landing:
    """Merging `tip` adds nothing to the base: the work was undone, or was squashed in by hand."""
    if not (own := differences(git, git("merge-base", tip, base), tip)):
        return NOTHING
    last_to_touch = ("rev-list", "--first-parent", "--max-count=1", base)
    return already_on(task, git(*last_to_touch, "--", f":(literal){own[0].path}") or base)


def already_on(task: Task, commit: str) -> Landing:
    return Landing(Result.LANDED, f"it was on {task.base} already, as {commit[:12]}", commit=commit)


def _commit_that_brought(git: Git, tip: str, base: str) -> str:
    """The oldest commit on the base's first-parent line that has `tip` in it."""
    lines = git("rev-list", "--ancestry-path", "--parents", f"{tip}..{base}").splitlines()
    first_parents = {commit: parent for commit, parent, *_ in map(str.split, lines)}
    commit = base
    while (parent := first_parents.get(commit)) and (parent in first_parents or parent == tip):
        commit = parent
    return commit


def has_uncommitted_work(git: Git, task: Task, tip: str) -> bool:
    """Whether its worktree, if it still has one, holds anything but the branch's tip."""
    worktree = task.worktree
    if not (worktree and os.path.isdir(worktree) and is_connected(worktree, task.repository)):
        return False
    return work_tree(worktree) != git("rev-parse", f"{tip}^{{tree}}")


def has_unlanded_work(git: Git, task: Task) -> bool:
    if not (task.branch and (tip := tip_of(git, task.branch))):
        return False
    if has_uncommitted_work(git, task, tip):
        return True
    base = task.base and tip_of(git, task.base)
    return not (base and without_a_merge(git, task, tip, base))


def dropped_from_base(git: Git, branch: str, base: str, once_on_it: Sequence[str]) -> str | None:
    """A commit that the task holds, which was on the base once and no longer is.

    The base's reflog knows of most. `once_on_it` are those that the ledger knows of.
    """
    held = [git.answer("merge-base", "--fork-point", f"refs/heads/{branch}", "HEAD")]
    held += [git.answer("merge-base", each, "HEAD") for each in once_on_it if each not in held]
    return next((each for each in held if each and not git.is_ancestor(each, base)), None)
