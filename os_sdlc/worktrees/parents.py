"""A parent's worktree, while children start from its branch and land on it.

Locks are taken in one order: the turn at the branch, the parent's worktree, then the child's.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from os_sdlc.errors import Problem
from os_sdlc.model import Implementation
from os_sdlc.system import checkouts
from os_sdlc.system.git import Git, GitFailed, ShouldStop
from os_sdlc.worktrees import readiness
from os_sdlc.worktrees.checking import is_connected
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.base import Base
from os_sdlc.worktrees.landing.journal import Journal, Wait
from os_sdlc.worktrees.landing.workbench import Doing, Phase, Workbench


def has_a_worktree(parent: Implementation) -> bool:
    """If it was released, the branch holds all that there is."""
    top = parent.worktree
    return bool(top and os.path.isdir(top) and is_connected(top, parent.repository))


def commit_work_so_far(parent: Implementation, wait: Wait, should_stop: ShouldStop) -> None:
    """For a child to start from. The turn can take as long as a check, so it is not waited for if
    there is nothing to commit.
    """
    if not has_a_worktree(parent):
        return
    git = Git(str(parent.worktree))
    with suppress(GitFailed):  # a landing may be writing the files that it reads
        if not history.has_uncommitted_work(git, parent, f"refs/heads/{parent.branch}"):
            return
    with _naming(parent):
        commit_in_turn(parent, wait, should_stop)


def commit_in_turn(task: Implementation, wait: Wait, should_stop: ShouldStop) -> str:
    """Commit while holding the branch's turn.

    During a child's landing the files lag behind the branch, so a commit would undo that landing.
    """
    worktree = str(task.worktree)
    base = Base(checkouts.common_git_folder(worktree), str(task.branch))
    journal = Journal.of_worktree(worktree)
    with base.journal.held(wait) as turn, journal.held(wait) as lock:
        git = Git(worktree, [turn, lock])
        base.finish_move(git)
        return Workbench(git, task, journal).commit_work(should_stop)


@contextmanager
def following(
    git: Git, parent: Implementation, journal: Journal, should_stop: ShouldStop
) -> Iterator[None]:
    """For a child's landing, which holds the branch's turn and the parent's journal."""
    bench = Workbench(git, parent, journal)
    with _naming(parent):
        bench.commit_work(should_stop)
    readiness.mark_unprepared(git.directory)
    try:
        with bench.phase(Phase(Doing.FOLLOW)):
            yield
    finally:
        with suppress(Problem, OSError):  # whoever commits there next tries again, and says why
            bench.clear_up(was_killed=False)


@contextmanager
def _naming(parent: Implementation) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        message = f"the work of its parent, {parent.id}, can't be committed: {problem.message}"
        raise Problem(problem.code, message, problem.remedy) from None
