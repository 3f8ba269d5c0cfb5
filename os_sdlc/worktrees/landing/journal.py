"""What a landing writes down before each step, so that the next can finish after a kill."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.heartbeat import keeping_fresh
from os_sdlc.system.locks import discard, is_held
from os_sdlc.worktrees.reopening import JOURNAL

PAUSE_SECONDS = 0.025
_LIVE_LOCK_SECONDS = 1.0  # a git that is alive has let go of its lock by then

# Given a function that tries for the journal's lock, it calls that until it succeeds, or raises.
Wait = Callable[["Journal", Callable[[], bool]], None]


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
