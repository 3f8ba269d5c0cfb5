"""File locks. The kernel frees them on any death, and they work across sandboxes; pids don't."""

import fcntl
import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

# F_OFD_SETLK and F_OFD_GETLK, which Python names only on Linux. Like flock, and unlike lockf, these
# locks belong to the open file: children inherit them, and closing another descriptor keeps them.
_SET_BYTE_LOCK, _TEST_BYTE_LOCK = (90, 92) if sys.platform == "darwin" else (37, 36)

# A gate's command finds here the lock that shows that the gate has its slot.
ENCLOSING_GATE = "OS_SDLC_GATE_TICKET"


class Lock:
    """A sign of life: a new file that stays locked until `close`, or until its holder dies.

    Such files get deleted. So the holder also locks one byte, which the name chooses,
    of the folder that the state folder is in. That lock answers for a file that is gone.
    """

    def __init__(self, folder: str, name: str = "") -> None:
        os.makedirs(folder, exist_ok=True)
        self.path = os.path.join(folder, name or os.urandom(8).hex())
        self.fd = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644)
        fcntl.flock(self.fd, fcntl.LOCK_EX)
        self.fds = [self.fd]  # what a process inherits to hold the lock too
        with suppress(OSError):  # not every file system can lock a folder
            self.fds.append(_open_anchor(self.path))
            _lock_byte(self.fds[1], _SET_BYTE_LOCK, fcntl.F_RDLCK, self.path)

    def close(self) -> None:
        discard(self.path)
        for fd in self.fds:
            os.close(fd)


def is_held(path: str) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return _is_anchored(path)
    try:
        # Shared, so that two processes that look at once don't take each other for the holder.
        return not try_lock(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def has_died(path: str) -> bool:
    """Whether a lock's holder is surely gone. If the lock can't be read, assume that it lives."""
    try:
        return not is_held(path)
    except OSError:
        return False


def is_inside_a_gate() -> bool:
    """If so, this process shares that gate's slot."""
    lock = os.environ.get(ENCLOSING_GATE, "")
    return bool(lock) and is_held(lock)


def _open_anchor(path: str) -> int:
    """Open the folder that holds the lock's `.os-sdlc`, or its `LEDGER.d`."""
    repository = path.rpartition("/.os-sdlc/")[0]
    return os.open(repository or os.path.normpath(os.path.join(path, "../../..")), os.O_RDONLY)


def _is_anchored(path: str) -> bool:
    with suppress(OSError):
        fd = _open_anchor(path)
        try:
            return _lock_byte(fd, _TEST_BYTE_LOCK, fcntl.F_WRLCK, path) != fcntl.F_UNLCK
        finally:
            os.close(fd)
    return False


def _lock_byte(fd: int, operation: int, kind: int, path: str) -> int:
    """Set or test the lock on the byte that stands for `path`. A test returns the kind it found."""
    name = os.fsencode("/".join(path.split("/")[-3:]))
    return _lock_range(fd, operation, kind, int.from_bytes(name) % (2**61 - 1), 1)[0]


def _lock_range(fd: int, operation: int, kind: int, start: int, size: int) -> tuple[int, int]:
    """A test returns the kind of a lock that it found there, and where that starts."""
    if sys.platform == "darwin":  # the fields of `struct flock` are in another order there
        layout, fields, kind_at, start_at = "qqihh", (start, size, 0, kind, os.SEEK_SET), 3, 0
    else:
        layout, fields, kind_at, start_at = "hhqqi0q", (kind, os.SEEK_SET, start, size, 0), 0, 2
    answer = struct.unpack(layout, fcntl.fcntl(fd, operation, struct.pack(layout, *fields)))
    return answer[kind_at], answer[start_at]


def hold_byte(fd: int, byte: int) -> None:
    """Until every copy of `fd` is closed. Others may hold the same byte."""
    _lock_range(fd, _SET_BYTE_LOCK, fcntl.F_RDLCK, byte, 1)


def held_bytes(fd: int, among: range) -> Iterator[int]:
    """Those that were locked by `hold_byte`, through another opening of the same file."""
    unsearched = [among]
    while unsearched:
        if part := unsearched.pop():
            kind, byte = _lock_range(fd, _TEST_BYTE_LOCK, fcntl.F_WRLCK, part.start, len(part))
            if kind != fcntl.F_UNLCK and byte in part:
                yield byte
                unsearched += [range(part.start, byte), range(byte + 1, part.stop)]


def discard(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


@contextmanager
def exclusively(path: str, timeout: float) -> Iterator[None]:
    """Wait in line for `path`. Raise TimeoutError if the turn doesn't come."""
    fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        if not try_lock(fd, fcntl.LOCK_EX):
            _wait_for(fd, timeout)
        yield
    finally:
        os.close(fd)


def try_lock(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait_for(fd: int, timeout: float) -> None:
    # flock has no timeout, and polling starves the unlucky. So a thread does the blocking, on a
    # duplicate of its own: if we have given up by then, closing that passes the lock on.
    def block(duplicate: int) -> None:
        fcntl.flock(duplicate, fcntl.LOCK_EX)
        os.close(duplicate)

    waiter = threading.Thread(target=block, args=(os.dup(fd),), daemon=True)
    waiter.start()
    waiter.join(timeout)
    if waiter.is_alive():
        raise TimeoutError


@contextmanager
def present_at(path: str) -> Iterator[None]:
    """Let `anyone_present_at` see us, beside any others. It can't if the file won't open."""
    with ExitStack() as held:
        with suppress(OSError):
            fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
            held.callback(os.close, fd)
            fcntl.flock(fd, fcntl.LOCK_SH)
        yield


def anyone_present_at(path: str) -> bool:
    """Two who ask at the same instant may take each other for someone."""
    with suppress(OSError), open(path) as file:
        return not try_lock(file.fileno(), fcntl.LOCK_EX)
    return False


@contextmanager
def if_free(path: str) -> Iterator[int | None]:
    """Hold `path` if nobody does, and give its descriptor, for children to hold it too."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        yield fd if try_lock(fd, fcntl.LOCK_EX) else None
    finally:
        # Closing is not enough: a git hook may have left a process that has the descriptor.
        fcntl.flock(fd, fcntl.LOCK_UN)
        os.close(fd)
