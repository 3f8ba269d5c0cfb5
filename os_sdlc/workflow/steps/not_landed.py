"""What stopped a task's latest `land` or `revert`, for as long as that still stands in its way."""

import os
from contextlib import suppress

from os_sdlc.errors import Problem
from os_sdlc.ledger import concerns, landings, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.landings import Attempt
from os_sdlc.model import Cause, Json, Task, TaskState


def standing_attempt(tx: Transaction, task: Task) -> Attempt | None:
    """One that is under way, or whose reason still holds. It may ask git about a few paths."""
    attempt = landings.attempt_of(tx, task.id) if task.branch and not task.active else None
    if not attempt or attempt.visit != task.visit:
        return None
    is_over = task.reverted_at if attempt.is_revert else task.landed_at
    if is_over or not (attempt.is_revert or task.state == TaskState.COMPLETE):
        return None
    if attempt.cause == Cause.HELD and not concerns.tree_to_approve(tx, task.id):
        return None
    return attempt if _is_in_the_way(tx, task, attempt.obstacle or {}) else None


def _is_in_the_way(tx: Transaction, task: Task, obstacle: Json) -> bool:
    """Where nothing shows that it has gone, it is."""
    if "tasks" in obstacle:
        earlier = tasks.with_ids(tx, obstacle["tasks"])
        return any(each.reverted_at or not each.landed_at for each in earlier)
    with suppress(Problem, OSError):
        if "checkout" in obstacle and tx.location.is_home_of(task):
            return _is_uncommitted(obstacle["checkout"], obstacle["paths"])
        if "conflicts" in obstacle and tx.location.is_home_of(task):
            return os.path.isdir(str(task.worktree)) and _conflicts(task, obstacle["conflicts"])
    return True


def _is_uncommitted(checkout: str, paths: list[str]) -> bool:
    from os_sdlc.system.git import Git

    literal = (f":(literal){path}" for path in paths)
    return bool(Git(checkout)("status", "--porcelain", "--ignored", "-uall", "--", *literal))


def _conflicts(task: Task, paths: list[str]) -> bool:
    from os_sdlc.system.git import Git
    from os_sdlc.worktrees.commit import changes_in, is_merging
    from os_sdlc.worktrees.landing import conflicts

    git, base = Git(str(task.worktree)), task.base_branch.ref
    if is_merging(git.directory):
        return bool(conflicts.still_open(git, changes_in(git), base))
    return not git.is_ancestor(base, "HEAD") or bool(conflicts.with_markers(git, paths, base))
