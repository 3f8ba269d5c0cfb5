"""Putting tasks' changes on top of a base, one commit for each, in a clean checkout."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from os_sdlc.model import Task
from os_sdlc.system.git import Git, GitFailed, ShouldStop
from os_sdlc.text import one_line
from os_sdlc.worktrees import commit
from os_sdlc.worktrees.clean import CleanCheckout
from os_sdlc.worktrees.commit import MERGE, STRATEGY, changes_in
from os_sdlc.worktrees.landing import conflicts, history
from os_sdlc.worktrees.landing.history import Difference
from os_sdlc.worktrees.landing.results import Blocked, Conflicted, HookRefused

COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
PUSH_HOOKS = ("pre-push",)


class Work(NamedTuple):
    """A task's own change."""

    tip: str  # the commit that holds it
    anchors: Sequence[str]  # what it is measured from: see `history.anchors_of`
    noise: Sequence[str] = ()  # paths that are not part of it, even if `tip` has them changed


class Stack:
    def __init__(self, checkout: CleanCheckout, base: str) -> None:
        self._checkout, self._git = checkout, checkout.git
        self.top = base
        self._held = {base}  # commits that the top is known to hold
        checkout.move_to(base)

    def stage(self, task: Task, work: Work, *, squashes: bool) -> list[Difference]:
        """Stage the change on the top, and return what it does there. Then `commit`, or `drop`."""
        try:
            self._merge(task, work, squashes)
        except GitFailed as failure:
            if failure.was_killed:
                raise
            # What `prepare` made for the hooks, or a submodule's files, may have been in the way.
            self._checkout.make_anew(self.top)
            with commit.making_way_for(self._git, work.tip):
                self._merge(task, work, squashes)
        if work.noise:
            self._git.restore(work.noise, self.top)
        return history.staged_differences(self._git)

    def _merge(self, task: Task, work: Work, squashes: bool) -> None:
        git, top = self._git, self.top
        head = top
        if squashes and not self._held.issuperset(work.anchors):
            head = history.knowing_anchors(git, task, top, work.anchors)
            self._held.update(work.anchors if head == top else ())
        if head != top:
            git("update-ref", "--no-deref", "HEAD", head)
        how = ("--squash", "--ff") if squashes else ("--no-squash", "--no-ff")
        try:
            git(*MERGE, STRATEGY, *how, "--no-commit", work.tip)
        except GitFailed as failure:
            found = [] if failure.was_killed else conflicts.just_made(git, changes_in(git))
            if not found:
                raise
            if real := [each for each in found if each.path not in work.noise]:
                raise Conflicted(real) from None
        if head != top:
            git("update-ref", "--no-deref", "HEAD", top)

    def stage_whole(self, work: Work, other_parents: Sequence[str]) -> None:
        """Stage the files just as the work has them, for a commit that has these parents too."""
        if other_parents:
            self._git(*MERGE, "--strategy=ours", "--no-ff", "--no-commit", *other_parents)
        self._git("read-tree", "--no-recurse-submodules", "--reset", "-u", work.tip)
        if work.noise:
            self._git.restore(work.noise, [self.top, *other_parents][-1])

    def drop(self) -> None:
        """Go back to the top, and forget what is staged."""
        self._checkout.move_to(self.top)

    def take_back(self) -> None:
        """The latest commit. Then `drop`."""
        self.top = self._git("rev-parse", f"{self.top}^")

    def forget_unstaged(self) -> None:
        """What a hook has changed and not staged would be in the way of the next merge."""
        self._git("reset", "--quiet", "--hard")

    def has_hooks(self, names: Sequence[str] = COMMIT_HOOKS) -> bool:
        """Or may have: where the user's settings name a folder of hooks, `prepare` may fill it."""
        folder = self._named_hooks
        is_in_the_checkout = not os.path.isabs(folder)
        return is_in_the_checkout or any(os.access(f"{folder}/{name}", os.X_OK) for name in names)

    def with_hooks(self, variables: Mapping[str, str]) -> Git:
        """Git in the checkout, as the user has set it up."""
        git = commit.with_users_hooks(self._checkout.users_git, self._named_hooks)
        return git.with_variables(**variables)

    @cached_property
    def _named_hooks(self) -> str:
        return self._checkout.users_git("rev-parse", "--git-path", "hooks")

    def commit_draft(self) -> str:
        """Commit what is staged, only to check it or to build on it. It must never land."""
        commit.commit(self._git, "A draft")
        self.top = self._git("rev-parse", "HEAD")
        return self.top

    def commit(self, message: str, variables: Mapping[str, str], should_stop: ShouldStop) -> str:
        """Commit what is staged, with the user's hooks and signing."""
        git = self.with_hooks(variables)._replace(should_stop=should_stop)
        try:
            try:
                commit.commit(git, message)
            except GitFailed as failure:
                if failure.status != 1 or not self._take_fixes():
                    raise
                commit.commit(git, message)
        except GitFailed as failure:
            if failure.was_killed:
                raise
            if failure.status == 1:  # git itself fails with 128
                raise HookRefused(failure.output) from None
            said = one_line(failure.output[-2000:], 2000)
            remedy = "mend what it reports, and land it again"
            raise Blocked(f"git or signing refused the commit: {said}", remedy) from None
        self.top = self._git("rev-parse", "HEAD")
        return self.top

    def _take_fixes(self) -> bool:
        """A hook that formats the code says so by failing. Return whether it changed anything."""
        fixes = [each for each in changes_in(self._git) if each.is_unstaged]
        commit.add_to_index(self._git, fixes)
        return bool(fixes)
