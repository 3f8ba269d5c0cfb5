"""Committing the work in a worktree that we made, without its by-products."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import branch_of, git_folder
from os_sdlc.system.git import Git, ShouldStop
from os_sdlc.text import quoted
from os_sdlc.worktrees import byproducts

_STATUS = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=untracked")
# Git's default. With `pull.twohead = ours`, a merge would drop all that the other side has.
STRATEGY = "--strategy=ort"


class Change(NamedTuple):
    """A line of `git status --porcelain`."""

    state: str  # a letter for the index, and one for the file
    path: str

    @property
    def is_new(self) -> bool:
        return self.state in ("??", " A", "A ", "AM", "AT", "AD")

    @property
    def is_unmerged(self) -> bool:
        return "U" in self.state or self.state in ("AA", "DD")


def commit_work(worktree: str, message: str, branch: str | None, should_stop: ShouldStop) -> str:
    """Commit what is uncommitted, if anything is, and return the commit that holds all the work.

    The user's hooks and signing apply. With `branch`, the commit is made on that branch.
    """
    git = with_identity(Git(worktree))
    hooked = git._replace(should_stop=should_stop)
    changes = changes_in(git)
    if is_merging(worktree) or any(change.is_unmerged for change in changes):
        remedy = "mend the files that conflict, and land that task"
        raise Problem("open_conflict", f"{worktree} holds an open conflict", remedy)
    if branch:
        return_to_branch(hooked, branch)
    stage(git, changes)
    if changes and not git.agrees("diff-index", "--cached", "--quiet", "HEAD", "--"):
        commit(hooked, message)
    return git("rev-parse", "HEAD")


def work_tree(worktree: str) -> str:
    """The id of the tree that `commit_work` would commit. No file, ref or index changes."""
    with on_a_copy_of_the_index(Git(worktree)) as git:
        stage(git, changes_in(git))
        return git("write-tree")


@contextmanager
def on_a_copy_of_the_index(git: Git) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="os-sdlc-") as folder:
        copy = os.path.join(folder, "index")
        with suppress(FileNotFoundError):
            # With its time, by which git knows which files may have changed unnoticed.
            shutil.copy2(os.path.join(git_folder(git.directory), "index"), copy)
        yield git.with_variables(GIT_INDEX_FILE=copy)


def changes_in(git: Git, *, ignored_too: bool = False) -> list[Change]:
    entries = git.entries("status", *_STATUS, f"--ignored={'matching' if ignored_too else 'no'}")
    return [Change(entry[:2], entry[3:]) for entry in entries]


def stage(git: Git, changes: list[Change]) -> None:
    """As `git add --all`, but by-products stay out, even if an agent has staged them."""
    listed = byproducts.listed(git.directory)
    left_out = {each for each in changes if each.is_new and byproducts.includes(listed, each.path)}
    if left_out and is_merging(git.directory):  # what the merge brings is nobody's by-product
        brought = set(git.entries("ls-tree", "-r", "--name-only", "MERGE_HEAD"))
        left_out = {each for each in left_out if each.path not in brought}
    if staged := [each.path for each in left_out if each.state != "??"]:
        git.for_paths(staged, "update-index", "--force-remove")
    if work := [each.path for each in changes if each.state[1] != " " and each not in left_out]:
        git.for_paths(work, "update-index", "--add", "--remove", "--replace")


def commit(git: Git, message: str, *flags: str) -> None:
    # A task may well begin with "#", which some settings would take for a comment.
    git("commit", "--quiet", "--cleanup=whitespace", "--file=-", *flags, stdin=message)


def is_merging(checkout: str) -> bool:
    return os.path.exists(os.path.join(git_folder(checkout), "MERGE_HEAD"))


def with_identity(git: Git) -> Git:
    """Where git does not know who the user is, the commits are os-sdlc's."""
    for role in ("AUTHOR", "COMMITTER"):
        if not git.answer("var", f"GIT_{role}_IDENT"):
            ours = {f"GIT_{role}_NAME": "os-sdlc", f"GIT_{role}_EMAIL": "os-sdlc@localhost"}
            git = git.with_variables(**ours)
    return git


def return_to_branch(git: Git, branch: str) -> None:
    """If an agent went on from the task's branch to another, or to none, the branch catches up."""
    if (found := branch_of(git.directory)) == branch:
        return
    ref = f"refs/heads/{branch}"
    tip = git.answer("rev-parse", "--verify", "--quiet", ref)
    if tip and not git.is_ancestor(tip, "HEAD"):
        where = f"the branch {found}" if found else "a detached HEAD"
        message = f"{git.directory} is on {where}, which lacks commits of the task's, on {branch}"
        remedy = f"git -C {quoted(git.directory)} switch {quoted(branch)}, and merge what it needs"
        raise Problem("left_branch", message, remedy)
    git("switch", "--quiet", "--force-create", branch)
