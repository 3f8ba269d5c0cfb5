"""Removing what finished tasks no longer need: landed worktrees and branches, and old logs."""

import os
from contextlib import nullcontext
from datetime import datetime
from typing import NamedTuple

from os_sdlc.errors import Problem, as_problem
from os_sdlc.ledger import events, families, implementations, leftovers
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Implementation, Source
from os_sdlc.system.git import Git
from os_sdlc.system.locks import discard, is_held
from os_sdlc.workflow import releasing
from os_sdlc.worktrees import registry
from os_sdlc.worktrees.checking import is_connected, is_planned
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.journal import Journal


class Pruned(NamedTuple):
    implementation_id: int
    worktree: str | None = None
    branch: str | None = None
    logs: tuple[str, ...] = ()
    kept: str | None = None  # why its worktree or its branch stays


class _Kept(Exception):
    pass


class Pruner(NamedTuple):
    ledger: Ledger
    source: Source
    now: datetime
    dry_run: bool

    def prune(self, logs_before: datetime) -> list[Pruned]:
        """Each finished task of this machine that has anything to remove, or that must keep it."""
        with self.ledger.reading() as tx:
            here = filter(tx.location.is_home_of, implementations.finished(tx, None))
            finished = sorted(here, key=lambda each: each.id)
            old = [each for each in finished if (each.finished_at or self.now) <= logs_before]
            logs = _logs(tx, {each.id for each in old})
        results = []
        # Children go first, since their parent's branch is what shows that they have landed.
        for task in sorted(finished, key=lambda each: -each.id if each.parent_id else 0):
            pruned = self._prune_work(task)._replace(logs=tuple(logs.get(task.id, ())))
            for log in () if self.dry_run else pruned.logs:
                discard(log)
            results += [pruned] if pruned != Pruned(task.id) else []
        return sorted(results)

    def _prune_work(self, task: Implementation) -> Pruned:
        pruned, git = Pruned(task.id), Git(task.repository or self.ledger.location.root)
        if not (task.landed_at and task.branch and task.worktree) or is_planned(task):
            return pruned
        present = os.path.exists(task.worktree)
        has_journal = present and not self.dry_run and is_connected(task.worktree, task.repository)
        try:
            with Journal.of_worktree(task.worktree).held(_busy) if has_journal else nullcontext():
                tip = history.tip_of(git, task.branch)
                if tip or present:
                    _require_landed(git, self._with_its_base_today(git, task), tip)
                if present:
                    self._release(task)
                    pruned = pruned._replace(worktree=task.worktree)
            if tip:
                self._delete_branch(git, task, tip)
                pruned = pruned._replace(branch=task.branch)
        except _Kept as why:
            return pruned._replace(kept=str(why))
        except (Problem, OSError) as error:
            return pruned._replace(kept=as_problem(error).message)
        return pruned

    def _with_its_base_today(self, git: Git, task: Implementation) -> Implementation:
        """Once its parent's branch is pruned, a child's work is on the parent's base."""
        with self.ledger.reading() as tx:
            bases = [each.base for each in (task, *families.ancestors(tx, task)) if each.base]
        left = (base for base in bases if history.tip_of(git, base))
        return task._replace(base=next(left, task.base)) if task.parent_id else task

    def _release(self, task: Implementation) -> None:
        if obstacles := releasing.obstacles_to(self.ledger, task, self.now):
            raise _Kept("; ".join(each.message for each in obstacles))
        if not self.dry_run:
            releasing.take_away(self.ledger, task, self.source, self.now)

    def _delete_branch(self, git: Git, task: Implementation, tip: str) -> None:
        branch = str(task.branch)
        for each in registry.listed(git.directory):
            is_its_own = os.path.realpath(each.path) == os.path.realpath(str(task.worktree))
            if each.branch == branch and not is_its_own:
                raise _Kept(f"{branch} is checked out in {each.path}")
        with self.ledger.reading() as tx:
            # A child that has not landed by now never will.
            below = families.descendants(tx, [task.id])
            if needing := [id for id in leftovers.needing_branch_of(tx, task) if id not in below]:
                raise _Kept(f"implementation {needing[0]} has not landed, and needs {branch}")
        if self.dry_run:
            return
        registry.forget_deleted(git.directory, branch)
        if history.tip_of(git, branch) != tip:
            raise _Kept(f"{branch} has just moved")
        git("branch", "--delete", "--force", branch)  # git refuses one that is being rebased
        with self.ledger.transaction() as tx:
            events.append(tx, task, "pruned", self.source, self.now, f"{branch}, at {tip}")


def _busy(*_: object) -> None:
    raise _Kept("a landing or a dependent is at work in its worktree")


def _require_landed(git: Git, task: Implementation, tip: str) -> None:
    base = task.base and history.tip_of(git, task.base)
    if not base:
        raise _Kept(f"its base, {task.base}, is gone")
    if task.landed_commit and not git.is_ancestor(task.landed_commit, base):
        raise _Kept(f"{task.base} no longer has its landing")
    if tip and not git.is_ancestor(tip, base) and not _adds_nothing(git, tip, base):
        raise _Kept(f"{task.branch} has commits that {task.base} lacks")


def _adds_nothing(git: Git, tip: str, base: str) -> bool:
    """Such as the branch of a task that changed nothing, which only merged its predecessors."""
    unlanded = (tip, f"^{base}")
    if git("rev-list", "--no-merges", "--max-count=1", *unlanded):
        return False
    return not git("log", "--cc", "--format=", *unlanded).strip()  # edits made in a merge


def _logs(tx: Transaction, ids: set[int]) -> dict[int, list[str]]:
    """Those that are still there, and that nothing writes to."""
    found: dict[int, list[str]] = {}
    for id, log, lock in sorted(leftovers.logs(tx), key=lambda each: each[:2]):
        if id in ids and os.path.exists(log) and not (lock and is_held(lock)):
            found.setdefault(id, []).append(log)
    return found
