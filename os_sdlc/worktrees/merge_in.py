"""Merging other tasks' work: predecessors' into a new worktree, and children's into their parent's.

Locks are taken in one order: the turn at the branch, the parent's worktree, then the child's.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from os_sdlc.errors import Problem
from os_sdlc.model import Task
from os_sdlc.system import checkouts
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.text import one_line
from os_sdlc.worktrees import furnish
from os_sdlc.worktrees.byproducts import undo_noise
from os_sdlc.worktrees.commit import MERGE, STRATEGY, making_way_for
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.history import tip_of
from os_sdlc.worktrees.landing.local_base import Base
from os_sdlc.worktrees.landing.recovery import Doing, Journal, Wait, WorktreeRecovery
from os_sdlc.worktrees.registry import has_a_worktree, is_connected, move_aside

Committer = Callable[[Git], Git]  # it says which of the user's hooks and signing apply


def committed_work(task: Task, wait: Wait, committer: Committer) -> str:
    """Commit what its worktree holds, and return the commit. Landings and dependents take turns."""
    worktree, branch = str(task.worktree), str(task.branch)
    if not os.path.exists(worktree):
        if tip := tip_of(Git(str(task.repository)), branch):
            return tip
        message = f"its worktree and its branch, {branch}, are gone"
        raise Problem("no_branch", message, "make that branch again, at its last commit")
    if not is_connected(worktree, task.repository):
        message = f"{worktree} is no longer a git worktree"
        raise Problem("no_directory", message, move_aside(worktree))
    journal = Journal.of_worktree(worktree)
    with journal.held(wait) as lock:
        return WorktreeRecovery(committer(Git(worktree, [lock])), task, journal).commit_work()


def merge_predecessor(
    git: Git, predecessor: Task, commit: str, if_conflict: str, *, squashes: bool
) -> None:
    """Merge its own change. All that it came after must be merged already, or have landed."""
    message = f"Merge the work of task {predecessor.id}"
    anchors = history.anchors_of(git, predecessor, [commit]) if squashes else []
    git(*MERGE, "--ff-only", history.knowing_anchors(git, predecessor, "HEAD", anchors))
    try:
        with making_way_for(git, commit):
            git(*MERGE, STRATEGY, "--ff", "--no-squash", "--commit", "-m", message, commit)
    except GitFailed:
        unmerged = git.entries("ls-files", "--unmerged")
        if not (paths := sorted({entry.partition("\t")[2] for entry in unmerged})):
            raise
        message = (
            f"the work of task {predecessor.id} conflicts with the base or with another "
            f"predecessor's, in {one_line(', '.join(paths), 2000)}"
        )
        raise Problem("conflict", message, if_conflict) from None


def commit_work_so_far(parent: Task, wait: Wait, committer: Committer) -> None:
    """For a child to start from. The turn can take as long as a check, so it is not waited for if
    there is nothing to commit.
    """
    if not has_a_worktree(parent):  # it was released, so the branch holds all that there is
        return
    git = Git(str(parent.worktree))
    with suppress(GitFailed):  # a landing may be writing the files that it reads
        if not history.has_uncommitted_work(git, parent, f"refs/heads/{parent.branch}"):
            return
    with _naming(parent):
        commit_in_turn(parent, wait, committer)


def commit_in_turn(task: Task, wait: Wait, committer: Committer) -> str:
    """Commit while holding the branch's turn.

    During a child's landing the files lag behind the branch, so a commit would undo that landing.
    """
    worktree = str(task.worktree)
    base = Base(checkouts.common_git_folder(worktree), str(task.branch))
    journal = Journal.of_worktree(worktree)
    with base.journal.held(wait) as turn, journal.held(wait) as lock:
        git = Git(worktree, [turn, lock])
        base.finish_move(git)
        return WorktreeRecovery(committer(git), task, journal).commit_work()


@contextmanager
def following_children(git: Git, parent: Task, journal: Journal) -> Iterator[None]:
    """For the landing of children, which holds the branch's turn and the parent's journal."""
    recovery = WorktreeRecovery(git, parent, journal)
    with _naming(parent):
        recovery.commit_work()
    furnish.mark_unprepared(git.directory)
    undo_noise(git)
    with recovery.phase(Doing.FOLLOW):
        yield
        with suppress(Problem, OSError):  # the children have landed all the same
            furnish.update_submodules(git, checkouts.repository_of(git.directory))


@contextmanager
def _naming(parent: Task) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        message = f"the work of its parent, {parent.id}, can't be committed: {problem.message}"
        raise Problem(problem.code, message, problem.remedy) from None
