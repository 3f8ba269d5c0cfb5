"""File locks. The kernel frees them on any death, and they work across sandboxes; pids don't."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Lock:
    """A sign of life: a new file that stays locked until `close`, or until its holder dies."""

    def __init__(self, folder: str, name: str = "") -> None:
        os.makedirs(folder, exist_ok=True)
        self.path = os.path.join(folder, name or os.urandom(8).hex())
        self.fd = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644)
        fcntl.flock(self.fd, fcntl.LOCK_EX)

    def close(self) -> None:
        discard(self.path)
        os.close(self.fd)


def is_held(path: str) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        # Shared, so that two processes that look at once don't take each other for the holder.
        return not _try(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def discard(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


@contextmanager
def exclusively(path: str, timeout: float) -> Iterator[None]:
    """Wait in line for `path`. Raise TimeoutError if the turn doesn't come."""
    fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        if not _try(fd, fcntl.LOCK_EX):
            _wait_for(fd, timeout)
        yield
    finally:
        os.close(fd)


def _try(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait_for(fd: int, timeout: float) -> None:
    # flock has no timeout, and polling starves the unlucky. So a thread does the blocking, on a
    # duplicate of its own: if we have given up by then, closing that passes the lock on.
    import threading

    def block(duplicate: int) -> None:
        fcntl.flock(duplicate, fcntl.LOCK_EX)
        os.close(duplicate)

    waiter = threading.Thread(target=block, args=(os.dup(fd),), daemon=True)
    waiter.start()
    waiter.join(timeout)
    if waiter.is_alive():
        raise TimeoutError
