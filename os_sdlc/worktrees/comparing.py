"""A task's own change, without what came from its base or its predecessors.

Only git's plumbing is used, which the user's diff settings don't reach. No file, ref or index of
theirs changes.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.model import Implementation
from os_sdlc.system import checkouts
from os_sdlc.system.git import Git
from os_sdlc.text import quoted
from os_sdlc.worktrees import committing
from os_sdlc.worktrees.baseline import baseline
from os_sdlc.worktrees.checking import is_connected, is_planned
from os_sdlc.worktrees.landing.history import merge_subject, tip_of

_DIFF = (
    *("-c", "core.quotePath=false", "-c", "diff.suppressBlankEmpty=false"),
    *("diff-tree", "-r", "--find-renames", "-l1000", "--ignore-submodules=none"),
)


class ChangedFile(NamedTuple):
    path: str  # from the top of the checkout; for a renamed file, its new one
    added: int | None  # None for a binary file
    removed: int | None


class OwnChange(NamedTuple):
    files: list[ChangedFile]
    patch: str
    tree: str | None  # None until its worktree has been made


def changed_files(implementation: Implementation) -> list[ChangedFile]:
    return own_change(implementation, with_patch=False).files


def own_change(implementation: Implementation, *, with_patch: bool = True) -> OwnChange:
    """For a task of this machine. Once it has landed, this is what landed."""
    changed_nothing = implementation.landed_at and not implementation.landed_commit
    checkout = _checkout(implementation)
    if is_planned(implementation) or (changed_nothing and not checkout):
        return OwnChange([], "", None)
    with _reading(checkout or _repository(implementation)) as git:
        before, tree = _ends(git, implementation, has_files=bool(checkout))
        files = _files(git(*_DIFF, "--numstat", "-z", before, tree))
        patch = git(*_DIFF, "--patch", "--full-index", before, tree) if with_patch else ""
    return OwnChange(files, patch and f"{patch}\n", tree)


def _ends(git: Git, implementation: Implementation, *, has_files: bool) -> tuple[str, str]:
    """What the change is measured from, and the tree that holds it."""
    if landed := implementation.landed_commit:
        tree, *parents = git("rev-parse", f"{landed}^{{tree}}", f"{landed}^@").split()
        is_own = _was_fast_forwarded(git, implementation, landed, parents)
        return (baseline(git, implementation, [landed]) if is_own else parents[0]), tree
    if not has_files:
        tip = _branch_tip(git, implementation)
        return baseline(git, implementation, [tip]), git("rev-parse", f"{tip}^{{tree}}")
    with committing.on_a_copy_of_the_index(git) as copy:
        committing.stage(copy, committing.changes_in(copy))
        tree = copy("write-tree")
    if not implementation.branch:  # in the user's own checkout, the commits may be anyone's
        head = git.answer("rev-parse", "--verify", "--quiet", "HEAD")
        return implementation.start_commit or head or git("mktree"), tree
    heads = ["HEAD", "MERGE_HEAD"] if committing.is_merging(git.directory) else ["HEAD"]
    return baseline(git, implementation, heads), tree


def _was_fast_forwarded(git: Git, task: Implementation, landed: str, parents: list[str]) -> bool:
    """Whether a person moved the base to the task's own commit. Else one commit brought it all."""
    if len(parents) > 1:
        subject = git("rev-list", "--max-count=1", "--format=%s", landed).partition("\n")[2]
        return subject == merge_subject(task, task.base)
    if not (parents and (tip := tip_of(git, str(task.branch)))):
        return True  # `prune` keeps the branch of one that was squashed
    return landed in git("rev-list", "--first-parent", tip, f"^{parents[0]}").split()


def _checkout(implementation: Implementation) -> str | None:
    """Where its files are, if they are still there."""
    if not (implementation.branch and (worktree := implementation.worktree)):
        directory = implementation.directory
        return checkouts.checkout_of(directory) if os.path.isdir(directory) else None
    if is_connected(worktree, implementation.repository):
        return worktree
    if os.path.exists(worktree) and not (implementation.landed_at or is_planned(implementation)):
        aside = f"mv {quoted(worktree)} {quoted(f'{worktree}.lost')}"
        remedy = f"to see what its branch holds, set the folder aside: {aside}"
        raise Problem("no_directory", f"{worktree} is no longer a git worktree", remedy)
    return None


def _repository(implementation: Implementation) -> str:
    if not implementation.branch:
        message = f"{implementation.directory} is not in a git checkout, so there is no diff"
        raise Problem("no_repository", message, "start tasks in a git repository")
    # The oldest ledgers don't name the repository, but a worktree was made inside it.
    repository = implementation.repository or checkouts.checkout_of(str(implementation.worktree))
    if not (repository and os.path.isdir(repository)):
        message = f"the worktree and the repository of implementation {implementation.id} are gone"
        remedy = f"look for the branch {implementation.branch} in a copy of that repository"
        raise Problem("no_directory", message, remedy)
    return repository


def _branch_tip(git: Git, implementation: Implementation) -> str:
    if tip := git.answer("rev-parse", "--verify", "--quiet", f"refs/heads/{implementation.branch}"):
        return tip
    message = f"the worktree and the branch of implementation {implementation.id} are gone"
    remedy = f"git may still have its commits: git -C {quoted(git.directory)} fsck --no-reflogs"
    raise Problem("no_branch", message, remedy)


@contextmanager
def _reading(directory: str) -> Iterator[Git]:
    git = Git(directory).with_variables(GIT_DIFF_OPTS="")
    objects = os.path.join(checkouts.common_git_folder(directory), "objects")
    if os.access(objects, os.W_OK) or not os.path.isdir(objects):
        yield git
        return
    # A reviewer's sandbox can't write the git folder, so the tree is built beside it.
    with tempfile.TemporaryDirectory(prefix="os-sdlc-") as scratch:
        yield git.with_variables(
            GIT_OBJECT_DIRECTORY=scratch, GIT_ALTERNATE_OBJECT_DIRECTORIES=objects
        )


def _files(numstat: str) -> list[ChangedFile]:
    files, entries = [], iter(numstat.split("\0")[:-1])
    for entry in entries:
        added, removed, path = entry.split("\t", 2)
        if not path:  # a rename: its two paths follow
            _, path = next(entries), next(entries)
        counts = (None, None) if added == "-" else (int(added), int(removed))
        files.append(ChangedFile(path, *counts))
    return files
