"""Our own git commands in a task's worktree: each is written down, to clear up after a kill."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from enum import StrEnum, auto
from glob import escape, glob
from typing import Any

from os_sdlc.errors import Problem
from os_sdlc.model import Task
from os_sdlc.system.checkouts import common_git_folder, git_folder, is_checkout, repository_of
from os_sdlc.system.files import keeping_fresh, sync
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.system.locks import discard, if_free, is_held
from os_sdlc.worktrees import furnish, registry
from os_sdlc.worktrees.commit import (
    add_to_index,
    commit_work,
    for_bookkeeping,
    is_merging,
    on_a_copy_of_the_index,
    subject_of,
    uncommitted_work,
    with_identity,
)
from os_sdlc.worktrees.registry import JOURNAL, PHASE

PAUSE_SECONDS = 0.025
REFTABLE_LOCK = "reftable/tables.list.lock"
_LIVE_LOCK_SECONDS = 1.0  # a git that is alive has let go of its lock by then

# Given a function that tries for the journal's lock, it calls that until it succeeds, or raises.
Wait = Callable[["Journal", Callable[[], bool]], None]

_SET_ASIDE = "set-aside"
_DYING_SECONDS = 3.0  # how long git may go on writing after we were killed


class Journal:
    """Named entries in a folder, which one process at a time may hold."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @classmethod
    def of_worktree(cls, worktree: str) -> "Journal":
        return cls(os.path.join(git_folder(worktree), JOURNAL))

    def if_free(self) -> AbstractContextManager[int | None]:
        """Give the descriptor to each child: after a kill, the next must wait for them too."""
        return if_free(self._path("lock"))

    @contextmanager
    def held(self, wait: Wait) -> Iterator[int]:
        with ExitStack() as held:
            locks: list[int] = []

            def take() -> bool:
                with ExitStack() as attempt:
                    if (lock := attempt.enter_context(self.if_free())) is not None:
                        locks.append(lock)
                        held.push(attempt.pop_all())
                return bool(locks)

            if not take():
                wait(self, take)
            yield locks[0]

    @contextmanager
    def needing_a_slot(self) -> Iterator[None]:
        """For the holder, if it may have to wait for a gate's slot before it lets go."""
        with open(self._path("needs-a-slot"), "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def is_held(self) -> bool:
        return is_held(self._path("lock"))

    def holder_needs_a_slot(self) -> bool:
        return is_held(self._path("needs-a-slot"))

    def read(self, name: str) -> Any:
        with suppress(FileNotFoundError), open(self._path(name)) as file:
            return json.load(file)
        return None

    def write(self, name: str, value: object) -> None:
        with open(draft := self._path("draft"), "w") as file:
            json.dump(value, file)
            file.flush()
            sync(file.fileno())
        os.replace(draft, self._path(name))

    def drop(self, name: str) -> None:
        discard(self._path(name))

    def time_of(self, name: str) -> float:
        return os.path.getmtime(self._path(name))

    def keeping_fresh(self, name: str) -> AbstractContextManager[None]:
        """While the block runs, the entry's time is now. After a kill, it is when we died."""
        return keeping_fresh(self._path(name))

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name)


def remove_dead_locks(paths: Iterable[str]) -> None:
    """Remove those of git's lock files that nobody lets go of: our killed git left them."""
    found = {path: identity for path in paths if (identity := _identity(path))}
    give_up = time.monotonic() + _LIVE_LOCK_SECONDS
    while found and time.monotonic() < give_up:
        time.sleep(PAUSE_SECONDS)
        found = {path: was for path, was in found.items() if _identity(path) == was}
    for path in found:
        discard(path)


def _identity(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_mtime_ns
    return None


class Doing(StrEnum):
    COMMIT = auto()
    MERGE = auto()
    FOLLOW = auto()  # a child is landing on its branch


class WorktreeRecovery:
    """For whoever holds the worktree's journal."""

    def __init__(self, git: Git, task: Task, journal: Journal) -> None:
        self._git, self._task, self.journal = git, task, journal

    @contextmanager
    def phase(self, doing: Doing) -> Iterator[None]:
        """If the block fails, or we are killed in it, what it left half done is cleared up."""
        self.journal.write(PHASE, [doing])
        try:
            with self.journal.keeping_fresh(PHASE):
                yield
        except Exception as error:
            with suppress(Problem, OSError):  # whoever comes next tries again, and says why
                self.clear_up(was_killed=isinstance(error, GitFailed) and error.was_killed)
            raise
        self._finish()

    def _finish(self) -> None:
        self.journal.drop(PHASE)
        registry.forget_reopening(self._git.directory)

    def commit_work(self) -> str:
        """For others to build on. Return the commit that holds all the work."""
        self.clear_up()
        with self.phase(Doing.COMMIT):
            return commit_work(self._git, subject_of(self._task.text), str(self._task.branch))

    def clear_up(self, *, was_killed: bool = True) -> None:
        """Undo what is half done, so that the worktree holds only the task's work."""
        if not (entry := self.journal.read(PHASE)):
            registry.forget_reopening(self._git.directory)
            return
        doing, worktree = entry[0], self._git.directory
        ended_at = self.journal.time_of(PHASE) + _DYING_SECONDS
        reopened_at = registry.reopened_at(worktree)

        def is_from_the_kill(path: str) -> bool:
            return _changed_at(worktree, path) <= ended_at

        def is_leftover(path: str) -> bool:
            return _changed_at(worktree, path) <= min(ended_at, reopened_at)

        if was_killed and doing != Doing.FOLLOW:  # then the locks are the base's to lift
            remove_dead_locks(filter(is_from_the_kill, self._git_locks()))
            self._close_committed_merge()
        # A merge that got as far as MERGE_HEAD is whole, and stays open to be finished.
        if doing == Doing.MERGE and not is_merging(worktree):
            self._set_aside(is_leftover)
        if doing in (Doing.MERGE, Doing.FOLLOW):
            furnish.update_submodules(self._git, repository_of(worktree))
        self._finish()

    def _set_aside(self, is_leftover: Callable[[str], bool]) -> None:
        """Put these uncommitted changes under a ref, and take them out of the worktree."""
        git = self._git
        if not any(is_leftover(each.path) for each in uncommitted_work(git)):
            return
        git("reset", "--quiet")
        chosen = [each for each in uncommitted_work(git) if is_leftover(each.path)]
        files = [each for each in chosen if not is_checkout(os.path.join(git.directory, each.path))]
        if not files:
            return
        with on_a_copy_of_the_index(for_bookkeeping(with_identity(git))) as copy:
            add_to_index(copy, files)
            message = f"Set aside while task {self._task.id} was landing"
            commit = copy("commit-tree", "-p", "HEAD", "-m", message, copy("write-tree"))
        ref = f"refs/os-sdlc/set-aside/{self._task.id}-{commit[:8]}"
        git("update-ref", ref, commit)
        self.journal.write(_SET_ASIDE, sorted({*(self.journal.read(_SET_ASIDE) or ()), ref}))
        for each in files:
            if each.is_new:
                discard(os.path.join(git.directory, each.path))
        tracked = [each.path for each in files if not each.is_new]
        git.for_paths(tracked, "checkout-index", "--force", "--index")

    def _close_committed_merge(self) -> None:
        """Git makes a merge's commit first, and forgets that it was merging second."""
        if is_merging(self._git.directory) and self._git.is_ancestor("MERGE_HEAD", "HEAD"):
            self._git("merge", "--quit")

    def _git_locks(self) -> list[str]:
        worktree = self._git.directory
        shared = (f"refs/heads/{self._task.branch}.lock", "packed-refs.lock", REFTABLE_LOCK)
        own = glob(os.path.join(escape(git_folder(worktree)), "*.lock"))
        own.append(os.path.join(git_folder(worktree), REFTABLE_LOCK))
        return [*own, *(os.path.join(common_git_folder(worktree), name) for name in shared)]


def take_refs_set_aside(worktree: str) -> list[str]:
    """Those that have not been reported yet."""
    journal = Journal.of_worktree(worktree)
    refs: list[str] = journal.read(_SET_ASIDE) or []
    journal.drop(_SET_ASIDE)
    return refs


def _changed_at(worktree: str, path: str) -> float:
    """For a file that is gone, when its folder last changed."""
    path = os.path.join(worktree, path)
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime
