"""A git remote: fetching one branch of it, and pushing a commit there, never by force."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from os_sdlc.errors import Problem
from os_sdlc.model import Branch
from os_sdlc.system.git import Git, GitFailed, ShouldStop
from os_sdlc.text import one_line, quoted
from os_sdlc.worktrees.landing.history import tip_of
from os_sdlc.worktrees.landing.recovery import PAUSE_SECONDS, Journal, remove_dead_locks
from os_sdlc.worktrees.landing.results import Blocked, HookRefused, Stopped

# Each is named outright, so that no setting of the user's fetches or pushes more than one branch.
_FETCH = ("fetch", "--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head")
_PUSH = ("push", "--porcelain", "--no-follow-tags")
_NO_SUBMODULES = "--recurse-submodules=no"
_NO_SUCH_BRANCH = 2  # the exit status of `ls-remote --exit-code`
_GRACE_SECONDS = 10  # for a push that has begun, so that we learn how it ended


class PushRefused(Blocked):
    """By the remote itself."""


class Remote:
    def __init__(
        self, git: Git, main_checkout: str, name: str, should_stop: ShouldStop = lambda: False
    ) -> None:
        """`git` is in the repository's common folder."""
        self.name, self._should_stop = name, should_stop
        if not (url := git.answer("config", "--get", f"remote.{name}.url")):
            remedy = f"add it, or name one of these: git -C {quoted(main_checkout)} remote"
            raise Problem("unknown_remote", f"{main_checkout} has no remote '{name}'", remedy)
        # A path such as ../shop.git is meant from the main checkout, and we run git elsewhere.
        is_relative = ":" not in url.partition("/")[0] and not url.startswith(("/", "~"))
        whole = os.path.join(main_checkout, url)
        self._settings = [f"url.{whole}.insteadOf={url}"] if is_relative else []
        self._git = git

    def fetch(self, branch: str) -> str:
        """Return its commit; or nothing, if the remote has no such branch."""
        theirs = Branch(branch, self.name)
        with self._one_at_a_time() as lock:
            git = self._online(self._git._replace(locks=[*self._git.locks, lock]))
            remove_dead_locks([os.path.join(git.directory, f"{theirs.ref}.lock")])
            while True:
                known = tip_of(git, theirs)
                try:
                    git(*_FETCH, _NO_SUBMODULES, self.name, f"+refs/heads/{branch}:{theirs.ref}")
                except GitFailed as failure:
                    if failure.was_killed:
                        raise
                    if self._lacks(git, branch):
                        return ""
                    if tip_of(git, theirs) == known:  # else the user's own fetch was in the way
                        message = f"{theirs} can't be fetched: {one_line(failure.output, 1000)}"
                        remedy = f"try again once `git fetch {quoted(self.name)}` works"
                        raise Blocked(message, remedy) from None
                else:
                    return tip_of(git, theirs)

    def fetch_base(self, branch: str) -> str:
        if tip := self.fetch(branch):
            return tip
        remedy = f"name another base, or push that one: git push {self.name} {quoted(branch)}"
        raise Problem("unknown_base", f"{self.name} has no branch {branch}", remedy)

    def push(self, git: Git, commit: str, branch: str, old: str) -> bool:
        """Return False if someone else has moved the branch from `old`.

        `git` is in a checkout of the commit, where the user's pre-push hook runs.
        """
        git = self._online(git)._replace(should_stop=_after_a_grace(self._should_stop))
        try:
            git(*_PUSH, _NO_SUBMODULES, self.name, f"{commit}:refs/heads/{branch}")
        except GitFailed as failure:
            tip = self.fetch(branch)
            if tip and self._git.is_ancestor(commit, tip):  # only its answer was lost
                return True
            if tip != old:
                return False
            raise self._refusal(failure, branch) from None
        with self._one_at_a_time():  # git does this only for the branches that the user fetches
            self._git.answer("update-ref", Branch(branch, self.name).ref, commit, old)
        return True

    def _refusal(self, failure: GitFailed, branch: str) -> Problem:
        if failure.was_killed:
            return failure
        # Git lists each branch that it has offered, and marks one that was refused.
        if failure.status == 1 and "\n!\t" not in failure.output:
            return HookRefused(failure.output, "push")
        said = one_line(failure.output[-2000:], 2000)
        message = f"{self.name} refused the push to {branch}: {said}"
        return PushRefused(message, "mend what it reports, and try again")

    def _online(self, git: Git) -> Git:
        """Nobody may be there to type a password."""
        git = git.with_settings(*self._settings).with_variables(GIT_TERMINAL_PROMPT="0")
        return git._replace(should_stop=self._should_stop)

    def _lacks(self, git: Git, branch: str) -> bool:
        try:
            git("ls-remote", "--exit-code", self.name, f"refs/heads/{branch}")
        except GitFailed as failure:
            return failure.status == _NO_SUCH_BRANCH
        return False

    def _one_at_a_time(self) -> AbstractContextManager[int]:
        """Two fetches of one branch would make each other fail."""

        def wait(journal: Journal, take: Callable[[], bool]) -> None:
            while not take():
                if self._should_stop():
                    raise Stopped
                time.sleep(PAUSE_SECONDS)

        return Journal(os.path.join(self._git.directory, "os-sdlc-fetch")).held(wait)


def _after_a_grace(should_stop: ShouldStop) -> ShouldStop:
    first_asked: list[float] = []

    def has_run_out() -> bool:
        if not first_asked and should_stop():
            first_asked.append(time.monotonic())
        return bool(first_asked) and time.monotonic() - first_asked[0] > _GRACE_SECONDS

    return has_run_out
