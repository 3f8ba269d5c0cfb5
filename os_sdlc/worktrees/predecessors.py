"""Bringing the work of a task's predecessors into its new worktree."""

import os

from os_sdlc.errors import Problem
from os_sdlc.model import Implementation
from os_sdlc.system.git import Git, GitFailed, ShouldStop
from os_sdlc.text import one_line, quoted
from os_sdlc.worktrees.checking import is_connected
from os_sdlc.worktrees.committing import STRATEGY, with_identity
from os_sdlc.worktrees.landing.history import tip_of
from os_sdlc.worktrees.landing.journal import Journal, Wait
from os_sdlc.worktrees.landing.workbench import Workbench


def committed_work(task: Implementation, wait: Wait, should_stop: ShouldStop) -> str:
    """Commit what its worktree holds, and return the commit. Landings and dependents take turns."""
    worktree, branch = str(task.worktree), str(task.branch)
    if not os.path.exists(worktree):
        if tip := tip_of(Git(str(task.repository)), branch):
            return tip
        message = f"its worktree and its branch, {branch}, are gone"
        raise Problem("no_branch", message, "make that branch again, at its last commit")
    if not is_connected(worktree, task.repository):
        aside = f"mv {quoted(worktree)} {quoted(f'{worktree}.lost')}"
        raise Problem("no_directory", f"{worktree} is no longer a git worktree", aside)
    journal = Journal.of_worktree(worktree)
    with journal.held(wait) as lock:
        return Workbench(Git(worktree, [lock]), task, journal).commit_work(should_stop)


def merge(git: Git, predecessor: Implementation, commit: str, if_conflict: str) -> None:
    message = f"Merge the work of implementation {predecessor.id}"
    try:
        with_identity(git)("merge", "--quiet", "--ff", STRATEGY, "--no-edit", "-m", message, commit)
    except GitFailed:
        unmerged = git.entries("ls-files", "--unmerged")
        if not (paths := sorted({entry.partition("\t")[2] for entry in unmerged})):
            raise
        message = (
            f"the work of implementation {predecessor.id} conflicts with the base or with another "
            f"predecessor's, in {one_line(', '.join(paths), 2000)}"
        )
        raise Problem("conflict", message, if_conflict) from None
