"""The runner as a process: saying that it is at work, Ctrl-Z, and its limit on open files."""

import os
import resource
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.location import Location
from os_sdlc.system.locks import Lock, anyone_present_at, present_at

_FILE = "runners"

_FILES_FOR_A_JOB = 16  # at its peak, which is while it starts
_FILES_FOR_A_WAIT = 3  # the locks of a dispatch that waits for a limit
_FILES_FOR_THE_REST = 12  # the ledger, a notification, a module that is being imported
_MOST_FILES = 10_240  # macOS refuses more, whatever its hard limit says


def announced(location: Location) -> AbstractContextManager[None]:
    return present_at(os.path.join(location.subfolder("locks"), _FILE))


def keeping_the_format(location: Location) -> AbstractContextManager[Lock]:
    """No later release migrates the ledger while any file in this folder `is_held`.

    That does not see a shared lock, so each runner has a file of its own.
    """
    return closing(Lock(location.subfolder("locks"), f"format-{os.urandom(8).hex()}"))


def a_runner_is_at_work(location: Location) -> bool:
    return anyone_present_at(os.path.join(location.path_of("locks"), _FILE))


@contextmanager
def suspendable(ledger: Ledger) -> Iterator[None]:
    """Put a suspension off until none of our threads is using the ledger."""

    def suspend() -> None:
        with ledger.between_transactions():
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)

    # In a thread, since the signal may have interrupted a transaction of the main one.
    before = signal.signal(signal.SIGTSTP, lambda *_: threading.Thread(target=suspend).start())
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, before)


@contextmanager
def file_limit_restored() -> Iterator[None]:
    """A run raises it as it needs to, and may be part of someone else's program."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def allow_open_files(wanted: int = _MOST_FILES) -> int:
    """Raise this process's limit as near to `wanted` as it may, and return the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    allowed = min(wanted, _MOST_FILES if hard == resource.RLIM_INFINITY else hard, _MOST_FILES)
    if allowed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(soft, allowed)


class OpenFiles:
    """Work that doesn't fit is not handed out yet, so it costs no dispatch and no deadline."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._jobs = self._lookers = 0
        self._in_use = len(os.listdir("/dev/fd")) + _FILES_FOR_THE_REST
        needed = self._in_use + _FILES_FOR_A_JOB
        if (limit := allow_open_files(needed)) < needed:
            message = f"this process may open only {limit} files, and one step needs {needed}"
            raise Problem("system_error", message, "run it where `ulimit -Hn` is higher")

    @contextmanager
    def for_up_to(self, jobs: int, waiting: int) -> Iterator[int]:
        """Yields how many of them may start, beside the dispatches that wait for a limit."""
        with self._turn:
            taken = self._taken() + waiting * _FILES_FOR_A_WAIT
            limit = allow_open_files(taken + jobs * _FILES_FOR_A_JOB)
            # With nothing running one may start, or those that wait could never go on.
            fit = max((limit - taken) // _FILES_FOR_A_JOB, 0 if self._jobs else 1)
            granted = min(jobs, fit)
            self._jobs += granted
        try:
            yield granted
        finally:
            with self._turn:
                self._jobs -= granted

    @contextmanager
    def for_looking(self) -> Iterator[bool]:
        """Yields whether one more wait node fits. They get half of the files, so work goes on."""
        with self._turn:
            needed = self._taken() + (self._lookers + 2) * _FILES_FOR_A_JOB
            fits = allow_open_files(needed) >= needed or not (self._lookers or self._jobs)
            self._lookers += fits
        try:
            yield fits
        finally:
            with self._turn:
                self._lookers -= fits

    def _taken(self) -> int:
        return self._in_use + (self._jobs + self._lookers) * _FILES_FOR_A_JOB
