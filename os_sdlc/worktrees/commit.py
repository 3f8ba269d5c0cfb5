"""Committing the work in a worktree that we made, without its by-products.

By-products are the files in a worktree that are not the task's work.

They are what `prepare` or the check made, and what we copied in. The list is kept in the
worktree's own git folder, so it goes when they do. Paths are from the top of the worktree, and one
that ends in a slash stands for all that is in that folder.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import branch_of, git_folder
from os_sdlc.system.files import BEAT_SECONDS, keeping_fresh
from os_sdlc.system.git import Git, GitFailed, ShouldStop, git_entries
from os_sdlc.text import quoted

# An ignored folder, which may hold a hundred thousand files, is listed as one entry.
_STATUS_WITH_IGNORED = (
    "--porcelain",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
)
_SURELY_DEAD_SECONDS = 10


_STATUS = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=untracked")
# Git's default. With `pull.twohead = ours`, a merge would drop all that the other side has.
STRATEGY = "--strategy=ort"


def record_byproducts(worktree: str, paths: Iterable[str]) -> None:
    # Appended in one write, since the branches of a node may record at the same time.
    if new := set(paths) - _read(_list_file(worktree)):
        with open(_list_file(worktree), "ab", buffering=0) as file:
            file.write(_encoded(new))


def listed_byproducts(worktree: str) -> set[str]:
    """They include what a script has made that still runs, or whose gate was killed."""
    found = _read(_list_file(worktree))
    for note in _notes(worktree):
        found |= _made_since(worktree, note)
    return found


def record_byproducts_after_kills(worktree: str) -> None:
    """Do this before any script runs: one that rewrites those files would hide their age."""
    for note in _notes(worktree):
        record_byproducts(worktree, _made_since(worktree, note))
        with suppress(FileNotFoundError):
            if os.path.getmtime(note) < time.time() - _SURELY_DEAD_SECONDS:
                os.unlink(note)


def is_byproduct(byproducts: Container[str], path: str) -> bool:
    """Whether what `listed` gave has this path, or a folder that it is in."""
    folders = (path[: end + 1] for end, character in enumerate(path) if character == "/")
    return path in byproducts or any(folder in byproducts for folder in folders)


@contextmanager
def noting_byproducts(worktree: str) -> Iterator[None]:
    """Record the files that appear while the block runs."""
    record_byproducts_after_kills(worktree)
    before, name = untracked(worktree), os.urandom(4).hex()
    with open(draft := f"{_list_file(worktree)}-draft-{name}", "wb") as file:
        file.write(_encoded(before))
    os.replace(draft, note := f"{_list_file(worktree)}-before-{name}")
    try:
        with keeping_fresh(note):
            yield
    finally:
        with suppress(GitFailed, OSError):  # the block may have removed the worktree
            record_byproducts(worktree, untracked(worktree) - before)
            os.unlink(note)


def untracked(worktree: str) -> set[str]:
    """The paths that git does not track, ignored ones too."""
    entries = git_entries(worktree, "status", *_STATUS_WITH_IGNORED, "--ignore-submodules")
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
    listed = listed_byproducts(git.directory)
    left_out = {each for each in changes if each.is_new and is_byproduct(listed, each.path)}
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
