"""Committing the work in a worktree that we made, without its by-products and its noise."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import git_folder, repository_of
from os_sdlc.system.git import Git, ShouldStop
from os_sdlc.text import quoted
from os_sdlc.worktrees.byproducts import ByProducts, digest_of, noise_in

_STATUS = ("--porcelain", "--no-renames", "--untracked-files=all")
# Each is named outright, so that no setting of the user's makes a merge into something else.
# With `pull.twohead = ours`, for one, it would drop all that the other side has.
MERGE = ("merge", "--quiet", "--no-autostash", "--no-verify-signatures", "--no-edit")
STRATEGY = "--strategy=ort"
SUBJECT_CHARACTERS = 72


class Change(NamedTuple):
    """A line of `git status --porcelain`."""

    state: str  # a letter for the index, and one for the file
    path: str

    @property
    def is_new(self) -> bool:
        return self.state in ("??", " A", "A ", "AM", "AT", "AD")

    @property
    def is_unstaged(self) -> bool:
        """Whether it is a tracked file that differs from the index."""
        return self.state[1] not in " ?"

    @property
    def is_unmerged(self) -> bool:
        return "U" in self.state or self.state in ("AA", "DD")


def changes_in(git: Git, submodules: str = "untracked") -> list[Change]:
    """`submodules` says what to ignore in them, as for `git status --ignore-submodules`."""
    changes = _reported_by(git, submodules)
    # With new attributes, storing a file in another form is part of the work.
    if any(os.path.basename(each.path) == ".gitattributes" for each in changes):
        return changes
    untouched = _only_seeming_changed(git, changes)
    return [each for each in changes if each.path not in untouched]


def _reported_by(git: Git, submodules: str) -> list[Change]:
    entries = git.entries("status", *_STATUS, f"--ignore-submodules={submodules}")
    return [Change(entry[:2], entry[3:]) for entry in entries]


def _only_seeming_changed(git: Git, changes: Sequence[Change]) -> set[str]:
    """The files that git calls modified, though they are just as it would check them out.

    They were committed before .gitattributes asked for other line ends, or for LFS.
    """
    modified = (each.path for each in changes if each.state == " M")
    if not (paths := [path for path in modified if os.path.isfile(f"{git.directory}/{path}")]):
        return set()
    with tempfile.TemporaryDirectory(prefix="os-sdlc-") as folder:
        # One that git can't write here counts as changed.
        without_downloads = git.with_variables(GIT_LFS_SKIP_SMUDGE="1")
        listed = "".join(f"{path}\0" for path in paths)
        without_downloads.answer(
            "checkout-index", f"--prefix={folder}/", "-z", "--stdin", stdin=listed
        )
        return {path for path in paths if digest_of(folder, path) == digest_of(git.directory, path)}


@contextmanager
def making_way_for(git: Git, commit: str) -> Iterator[None]:
    """For a merge. Git won't replace a file that seems changed, but it will write a missing one."""
    if in_the_way := _only_seeming_changed(git, _reported_by(git, "all")):
        in_the_way &= {*git.entries("diff-tree", "-r", "--name-only", "HEAD", commit, "--")}
    for path in in_the_way:
        os.unlink(f"{git.directory}/{path}")
    try:
        yield
    finally:
        if in_the_way:
            missing = {each.path for each in _reported_by(git, "all") if each.state == " D"}
            git.for_paths(in_the_way & missing, "checkout-index", "--index")


def work_among(worktree: str, changes: Sequence[Change]) -> list[Change]:
    """The changes that are the task's."""
    if not changes:
        return []
    byproducts, noise = ByProducts(worktree), noise_in(worktree)
    return [
        each
        for each in changes
        if not (each.state == "??" and each.path in byproducts) and each.path not in noise
    ]


def uncommitted_work(git: Git) -> list[Change]:
    return work_among(git.directory, changes_in(git))


def commit_work(git: Git, message: str, branch: str) -> str:
    """Commit what is uncommitted, if anything is, and return the commit that holds all the work."""
    changes = changes_in(git)
    if is_merging(git.directory) or any(change.is_unmerged for change in changes):
        remedy = "mend the files that conflict, and land that task"
        raise Problem("open_conflict", f"{git.directory} holds an open conflict", remedy)
    return_to_branch(git, branch)
    commit_changes(git, work_among(git.directory, changes), message)
    return git("rev-parse", "HEAD")


def commit_changes(git: Git, changes: Sequence[Change], message: str) -> None:
    """It finishes an open merge. Otherwise it makes no empty commit."""
    add_to_index(git, changes)
    is_empty = not changes or git.agrees("diff-index", "--cached", "--quiet", "HEAD", "--")
    if is_merging(git.directory) or not is_empty:
        commit(git, message)


def work_tree(git: Git) -> str:
    """The id of the tree that `commit_work` would commit. No file, ref or index changes."""
    with on_a_copy_of_the_index(git) as copy:
        add_to_index(copy, uncommitted_work(copy))
        return copy("write-tree")


@contextmanager
def on_a_copy_of_the_index(git: Git) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="os-sdlc-") as folder:
        copy = os.path.join(folder, "index")
        with suppress(FileNotFoundError):
            # With its time, by which git knows which files may have changed unnoticed.
            shutil.copy2(os.path.join(git_folder(git.directory), "index"), copy)
        yield git.with_variables(GIT_INDEX_FILE=copy)


def add_to_index(git: Git, changes: Sequence[Change]) -> None:
    # Removals go first, and without a look at the file: a link may stand where its folder was.
    removed = {each for each in changes if each.state[1] == "D" and not each.is_unmerged}
    if removed:
        git.for_paths((each.path for each in removed), "update-index", "--force-remove")
    if others := [each.path for each in changes if each.state[1] != " " and each not in removed]:
        git.for_paths(others, "update-index", "--add", "--remove", "--replace")


def commit(git: Git, message: str) -> None:
    # A task may well begin with "#", which some settings would take for a comment.
    git("commit", "--quiet", "--cleanup=whitespace", "--file=-", stdin=message)


def subject_of(task_text: str) -> str:
    """Its first line, cut at a word."""
    line = " ".join(task_text.strip().splitlines()[0].split())
    if len(line) <= SUBJECT_CHARACTERS:
        return line
    return line[: SUBJECT_CHARACTERS + 1].rpartition(" ")[0] or line[:SUBJECT_CHARACTERS]


def is_merging(checkout: str) -> bool:
    return os.path.exists(os.path.join(git_folder(checkout), "MERGE_HEAD"))


def with_identity(git: Git) -> Git:
    """Where git does not know who the user is, the commits are os-sdlc's."""
    for role in ("AUTHOR", "COMMITTER"):
        if not git.answer("var", f"GIT_{role}_IDENT"):
            ours = {f"GIT_{role}_NAME": "os-sdlc", f"GIT_{role}_EMAIL": "os-sdlc@localhost"}
            git = git.with_variables(**ours)
    return git


def for_bookkeeping(git: Git, *, signed: bool = False) -> Git:
    """For commits and merges that only keep our books, and so are none of the hooks' business.

    They are `signed`, if the user signs at all, where they will become part of the base's history.
    """
    git = git.with_settings(f"core.hooksPath={os.devnull}")
    return git if signed else git.with_settings("commit.gpgSign=false")


def with_users_hooks(git: Git, named: str) -> Git:
    """`named` is their folder. One that git ignores is only in the main checkout."""
    if os.path.isdir(os.path.join(git.directory, named)):
        return git
    in_main = os.path.join(repository_of(git.directory), named)
    return git.with_settings(f"core.hooksPath={in_main}") if os.path.isdir(in_main) else git


def as_the_user(git: Git, should_stop: ShouldStop) -> Git:
    """For commits that others will see as they are: the user's hooks and signing apply."""
    named = git("rev-parse", "--git-path", "hooks")
    return with_users_hooks(with_identity(git), named)._replace(should_stop=should_stop)


def return_to_branch(git: Git, branch: str) -> None:
    """If an agent went on from the task's branch to another, or to none, the branch catches up."""
    if (found := git("branch", "--show-current")) == branch:
        return
    ref = f"refs/heads/{branch}"
    tip = git.answer("rev-parse", "--verify", "--quiet", ref)
    if tip and not git.is_ancestor(tip, "HEAD"):
        where = f"the branch {found}" if found else "a detached HEAD"
        message = f"{git.directory} is on {where}, which lacks commits of the task's, on {branch}"
        remedy = f"git -C {quoted(git.directory)} switch {quoted(branch)}, and merge what it needs"
        raise Problem("left_branch", message, remedy)
    git("switch", "--quiet", "--force-create", branch)
