"""A task's worktree while it lands: each phase is written down, to be cleared up after a kill."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import StrEnum, auto
from glob import escape, glob
from typing import Any, NamedTuple

from os_sdlc.model import Task
from os_sdlc.system.checkouts import common_git_folder, git_folder, is_checkout, repository_of
from os_sdlc.system.files import keeping_fresh
from os_sdlc.system.git import Git, ShouldStop
from os_sdlc.system.locks import discard, is_held
from os_sdlc.worktrees import furnish, registry
from os_sdlc.worktrees.commit import (
    Change,
    changes_in,
    commit_work,
    is_byproduct,
    is_merging,
    listed_byproducts,
    on_a_copy_of_the_index,
    record_byproducts,
    stage,
    with_identity,
)
from os_sdlc.worktrees.landing.history import tip_of
from os_sdlc.worktrees.landing.results import Blocked
from os_sdlc.worktrees.registry import JOURNAL

PAUSE_SECONDS = 0.025
_LIVE_LOCK_SECONDS = 1.0  # a git that is alive has let go of its lock by then

# Given a function that tries for the journal's lock, it calls that until it succeeds, or raises.
Wait = Callable[["Journal", Callable[[], bool]], None]

_PHASE, _SET_ASIDE = registry.PHASE, "set-aside"
_DYING_SECONDS = 3.0  # how long a check may go on writing after its gate was killed


class Journal:
    """Named entries in a folder, which one process at a time may hold."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @classmethod
    def of_worktree(cls, worktree: str) -> "Journal":
        return cls(os.path.join(git_folder(worktree), JOURNAL))

    @contextmanager
    def held(self, wait: Wait) -> Iterator[int]:
        """Give the descriptor to each child: after a kill, the next must wait for them too."""
        os.makedirs(self.folder, exist_ok=True)
        descriptor = os.open(self._path("lock"), os.O_RDONLY | os.O_CREAT, 0o666)

        def take() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        try:
            if not take():
                wait(self, take)
            yield descriptor
        finally:
            # Closing is not enough: a git hook may have left a process that has the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    @contextmanager
    def needing_a_slot(self) -> Iterator[None]:
        """For the holder, if it may have to wait for a gate's slot before it lets go."""
        with open(self._path("needs-a-slot"), "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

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
            os.fsync(file.fileno())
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
    CHECK = auto()  # from here on, the branch is at the commit that would land
    MOVE = auto()
    FOLLOW = auto()  # a child is landing on its branch


class Phase(NamedTuple):
    doing: str
    tip: str = ""  # of the task's branch, when the phase began
    base: str = ""  # the commit that is merged


class WorktreeRecovery:
    """For whoever holds the worktree's journal."""

    def __init__(self, git: Git, task: Task, journal: Journal) -> None:
        self._git, self._task, self.journal = git, task, journal

    @contextmanager
    def phase(self, phase: Phase) -> Iterator[None]:
        """The entry stays until the next phase, `finish` or `clear_up`."""
        self.journal.write(_PHASE, phase)
        with self.journal.keeping_fresh(_PHASE):
            yield

    def finish(self) -> None:
        self.journal.drop(_PHASE)
        registry.forget_reopening(self._git.directory)

    def commit_work(self, should_stop: ShouldStop) -> str:
        """For others to build on. Return the commit that holds all the work."""
        self.clear_up(was_killed=True)
        subject = self._task.text.strip().splitlines()[0]
        with self.phase(Phase(Doing.COMMIT)):
            commit = commit_work(self._git.directory, subject, self._task.branch, should_stop)
        self.finish()
        return commit

    def clear_up(self, *, was_killed: bool) -> None:
        """Undo what is half done, so that the worktree holds only the task's work."""
        if not (entry := self.journal.read(_PHASE)):
            registry.forget_reopening(self._git.directory)
            return
        phase, worktree = Phase(*entry), self._git.directory
        ended_at = self.journal.time_of(_PHASE) + _DYING_SECONDS
        reopened_at = registry.reopened_at(worktree)

        def is_from_the_kill(path: str) -> bool:
            return _changed_at(worktree, path) <= ended_at

        def is_leftover(path: str) -> bool:
            return _changed_at(worktree, path) <= min(ended_at, reopened_at)

        if was_killed and phase.doing != Doing.FOLLOW:  # then the locks are the base's to lift
            remove_dead_locks(filter(is_from_the_kill, self._git_locks()))
            self._close_committed_merge()
        # A merge that got as far as MERGE_HEAD is whole, and stays open to be finished.
        if phase.doing in (Doing.MERGE, Doing.CHECK) and not is_merging(worktree):
            self.set_aside(is_leftover)
        if phase.doing in (Doing.MERGE, Doing.FOLLOW):
            self.update_submodules()
        if phase.doing in (Doing.CHECK, Doing.MOVE):
            self._take_back_landing_commit(phase)
        self.finish()

    def set_aside(self, is_leftover: Callable[[str], bool] = lambda path: True) -> None:
        """Put these uncommitted changes under a ref, and take them out of the worktree."""
        git = self._git
        if not any(is_leftover(each.path) for each in self.uncommitted()):
            return
        git("reset", "--quiet")
        chosen = [each for each in self.uncommitted() if is_leftover(each.path)]
        files = [each for each in chosen if not self._is_repository(each)]
        record_byproducts(git.directory, [each.path for each in chosen if each.path.endswith("/")])
        if not files:
            return
        with on_a_copy_of_the_index(with_identity(git)) as copy:
            stage(copy, files)
            message = f"Set aside while task {self._task.id} was landing"
            commit = copy("commit-tree", "-p", "HEAD", "-m", message, copy("write-tree"))
        ref = f"refs/os-sdlc/set-aside/{self._task.id}-{commit[:8]}"
        git("update-ref", ref, commit)
        self.journal.write(_SET_ASIDE, sorted({*self.refs_set_aside(), ref}))
        for each in files:
            if each.is_new:
                discard(os.path.join(git.directory, each.path))
        tracked = [each.path for each in files if not each.is_new]
        git.for_paths(tracked, "checkout-index", "--force", "--index")

    def refs_set_aside(self) -> list[str]:
        """Those that have not been reported yet."""
        return self.journal.read(_SET_ASIDE) or []

    def mark_reported(self) -> None:
        self.journal.drop(_SET_ASIDE)

    def uncommitted(self, changes: list[Change] | None = None) -> list[Change]:
        """The changes that are not by-products."""
        listed = listed_byproducts(self._git.directory)
        return [
            each
            for each in (changes_in(self._git) if changes is None else changes)
            if not (each.is_new and is_byproduct(listed, each.path))
        ]

    def update_submodules(self) -> None:
        """One left at its old commit would look like the task's change, and undo the base's."""
        git, source = self._git, repository_of(self._git.directory)
        if not furnish.fill_submodules(git.directory, source, git.locks):
            return
        for path in self._stale_submodules():  # the commit may be only in the user's checkout
            fetch = ("fetch", "--quiet", "--no-tags", os.path.join(source, path))
            # Under a ref, or git would not believe that it has the commit.
            wanted = f"+{git('rev-parse', f':0:{path}')}:refs/os-sdlc/base"
            git.at(os.path.join(git.directory, path)).answer(*fetch, wanted)
        warnings = furnish.fill_submodules(git.directory, source, git.locks)
        if self._stale_submodules():
            raise Blocked("; ".join(warnings), "fetch that commit there, and land it again")

    def _stale_submodules(self) -> list[str]:
        changed = self._git.entries("diff-files", "--name-status", "--ignore-submodules=dirty")
        states = list(zip(changed[::2], changed[1::2], strict=True))
        unmerged = {path for state, path in states if state == "U"}
        top = self._git.directory
        return [path for _, path in states if path not in unmerged and is_checkout(f"{top}/{path}")]

    def _is_repository(self, change: Change) -> bool:
        return is_checkout(os.path.join(self._git.directory, change.path))

    def _close_committed_merge(self) -> None:
        """Git makes a merge's commit first, and forgets that it was merging second."""
        if is_merging(self._git.directory) and self._git.is_ancestor("MERGE_HEAD", "HEAD"):
            self._git("merge", "--quit")

    def _take_back_landing_commit(self, phase: Phase) -> None:
        git, ref = self._git, f"refs/heads/{self._task.branch}"
        commit, *parents = git("rev-list", "--parents", "--max-count=1", ref, "--").split()
        base = tip_of(git, str(self._task.base))
        if parents == [phase.base, phase.tip] and not (base and git.is_ancestor(commit, base)):
            git("update-ref", "-m", "it did not land", ref, phase.tip, commit)

    def _git_locks(self) -> list[str]:
        worktree = self._git.directory
        shared = (f"refs/heads/{self._task.branch}.lock", "packed-refs.lock")
        own = glob(os.path.join(escape(git_folder(worktree)), "*.lock"))
        return [*own, *(os.path.join(common_git_folder(worktree), name) for name in shared)]


def _changed_at(worktree: str, path: str) -> float:
    """For a file that is gone, when its folder last changed."""
    path = os.path.join(worktree, path)
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime
