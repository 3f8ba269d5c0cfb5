"""A task whose landing was undone: noticing a revert by hand, and taking the work up again."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from os_sdlc.errors import LedgerReadOnly, Problem
from os_sdlc.ledger import events, landings, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Branch, EventKind, Source, Task
from os_sdlc.system.git import Git
from os_sdlc.worktrees.commit import for_bookkeeping, with_identity
from os_sdlc.worktrees.diff import landed_ends
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.registry import git_folder_of


def notice_reverts(ledger: Ledger, ids: Iterable[int], now: datetime) -> bool:
    """Bring the ledger up to date with `git revert`s by hand. Return whether there were any."""
    location = ledger.location
    with ledger.reading() as tx:
        among = list(filter(None, (tasks.find(tx, id) for id in ids)))
    on_each_base: dict[tuple[str, Branch], list[Task]] = {}
    for task in among:
        if task.landed_commit and task.base and not task.parent_id and location.is_home_of(task):
            line = task.repository or location.home, task.base_branch
            on_each_base.setdefault(line, []).append(task)
    changed: list[Task] = []
    for (_, base), landed in on_each_base.items():
        landed.sort(key=lambda each: each.landed_at or now)
        with suppress(Problem):  # the repository or the base is gone
            git = Git.in_git_folder(git_folder_of(landed[0], location))
            by_commit = {str(each.landed_commit): each for each in landed}
            stands = history.reverts_of(git, base, list(by_commit))
            for commit, task in by_commit.items():
                if commit in stands and stands[commit] != bool(task.reverted_at):
                    changed.append(task)
                elif commit not in stands and task.reverted_at and _is_as_it_landed(git, task):
                    changed.append(task)  # someone has dropped the revert from the base
    if changed:
        with suppress(LedgerReadOnly), ledger.transaction() as tx:
            for seen in sorted(changed):
                if (task := tasks.get(tx, seen.id, lock=True)) == seen:
                    _toggle_reverted(tx, task, now)
    return bool(changed)


def _is_as_it_landed(git: Git, task: Task) -> bool:
    base, landed = task.base_branch.ref, str(task.landed_commit)
    if not history.holds_change(git, base, landed):
        return False
    own = history.changed_paths(git, *landed_ends(git, task))
    return bool(own) and own.isdisjoint(history.changed_paths(git, landed, base))


def _toggle_reverted(tx: Transaction, task: Task, now: datetime) -> None:
    if task.reverted_at:
        landings.set_reverted_at(tx, task.id, None)
        events.append(tx, task, EventKind.RESTORED, Source.PERSON, now, "its revert was undone")
    else:
        mark_reverted(tx, task, f"by hand, on {task.base_branch}", Source.PERSON, now)


def restore_work(task: Task, location: Location) -> str | None:
    """Make sure that a reverted task's branch has its work, as a change that the base lacks.

    Return the commit from which that change is now measured.
    """
    git = for_bookkeeping(with_identity(Git.in_git_folder(git_folder_of(task, location))))
    landed, ref = str(task.landed_commit), f"refs/heads/{task.branch}"
    tip = history.tip_of(git, str(task.branch))
    if tip and not git.is_ancestor(task.landed_tip or tip, landed):
        return task.start_commit  # it was squashed, so its own commits are still new to the base
    before, tree = landed_ends(git, task)
    start = git.answer("merge-base", before, tip) if tip else before
    message = git("log", "--max-count=1", "--no-show-signature", "--format=%B", landed, "--")
    message += "\n\n"  # or, within a second of the landing, this would be the very same commit
    work = git("commit-tree", "-p", start, "-m", message, f"{tip}^{{tree}}" if tip else tree)
    git("update-ref", "--create-reflog", "-m", "reopened after a revert", ref, work, tip)
    return start


def mark_reverted(tx: Transaction, task: Task, detail: str, source: Source, now: datetime) -> None:
    if task.landed_commit and not task.reverted_at:
        landings.set_reverted_at(tx, task.id, now)
        events.append(tx, task, EventKind.REVERTED, source, now, detail)
