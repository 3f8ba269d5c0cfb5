"""Finding and ending all that a command started, whatever group or session it moved to.

This file also runs as a script, once the command's supervisor has died. So it imports nothing of
ours: it must work whatever has happened to the package since.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from array import array
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

# Holds a mark for each command that a process is part of. One that drops it is let go.
MARKS_VARIABLE = "OS_SDLC_GROUPS"
_DYING_SECONDS = 5  # a process that is stuck in the kernel must not hold us for ever
_POLL_SECONDS = 0.005
_LOADING_SECONDS = 1
_MOST_LISTINGS = 5  # on a busy machine, some process is always ending
_MEMORY, _START_OF_CODE = 20, 23  # among the fields of `_status`
# Threads take turns to look. Otherwise 200 agents that end together hold 200 lists of processes.
_LOOKING = threading.RLock()
os.register_at_fork(  # or a child could inherit it from a thread that it doesn't have
    before=_LOOKING.acquire, after_in_parent=_LOOKING.release, after_in_child=_LOOKING.release
)


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    traits: bytes  # its environment, and on Linux the names of its stdout and stderr


class Descendants:
    """A process is one if it is in the group, shows one of the signs, or comes from one that is."""

    def __init__(self, leader: int, signs: Collection[str], older: Collection[int] = ()) -> None:
        """The group's `leader` is left alone. `older` is a `census` from before the command."""
        self._leader = leader
        self._signs = [sign.encode() for sign in signs]
        self._older = older
        self.known: set[int] = set()  # remembered, since an orphan no longer shows whose it was

    def find(self) -> list[Process]:
        with _LOOKING:
            return self._find()

    def _find(self) -> list[Process]:
        listed = _from_proc(self._older) if sys.platform == "linux" else _from_ps()
        others, found = [], set()
        for each in listed:
            if each.pid in (self._leader, os.getpid()):
                continue
            others.append(each._replace(traits=b""))  # an environment can be large
            is_ours = each.pid in self.known or each.group == self._leader
            if is_ours or any(sign in each.traits for sign in self._signs):
                found.add(each.pid)
        while more := {each.pid for each in others if {each.parent, each.group} & found} - found:
            found |= more
        self.known = found
        return [each for each in others if each.pid in found]

    def send(self, number: int) -> bool:
        """Signal each. Return whether there was any that we may signal."""
        reached = False
        for process in self.find():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process.pid, number)
                reached = True
        return reached

    def kill(self) -> None:
        """Return once they are dead, with any that they started meanwhile."""
        give_up = time.monotonic() + _DYING_SECONDS
        while self.send(signal.SIGKILL) and time.monotonic() < give_up:
            time.sleep(_POLL_SECONDS)


def census() -> Collection[int]:
    """The processes that there are now, so that later only the newer ones need be read.

    It is packed, since a runner keeps one for each of its agents.
    """
    with _LOOKING:
        return array("q", _running() if sys.platform == "linux" else ())


def _running() -> dict[int, int]:
    with os.scandir("/proc") as entries:
        # The inode tells a process from a later one that got the same id.
        return {hash((e.name, e.inode())): int(e.name) for e in entries if e.name.isdecimal()}


def _newer_than(older: Collection[int]) -> Collection[int]:
    running = _running()
    return array("i", (running[each] for each in running.keys() - older))


def _from_proc(older: Collection[int]) -> Iterator[Process]:
    seen: set[int] = set()
    # One that ends while we read may have left a child that our list lacks, so we list them again.
    for _ in range(_MOST_LISTINGS):
        has_any_ended = False
        for pid in (pid for pid in _newer_than(older) if pid not in seen):
            seen.add(pid)
            if process := _if_alive(pid):
                yield process
            has_any_ended |= not (process and b"=" in process.traits)  # its environment goes first
        if not has_any_ended:
            return


def _if_alive(pid: int) -> Process | None:
    with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        traits = _environment(pid)
        for stream in (1, 2):
            with suppress(OSError):
                traits += os.readlink(f"/proc/{pid}/fd/{stream}".encode())
        state, parent, group = _status(pid)[:3]
        if state != b"Z":
            return Process(pid, int(parent), int(group), traits)
    return None


def _environment(pid: int) -> bytes:
    """It reads as empty while the process is loading another program, so we wait for that."""
    give_up = time.monotonic() + _LOADING_SECONDS
    was_loaded = False
    while True:
        try:
            with open(f"/proc/{pid}/environ", "rb") as file:
                environment = file.read()
        except (PermissionError, ProcessLookupError):  # another user's, or the kernel's
            return b""
        if environment or was_loaded or time.monotonic() > give_up:
            return environment
        status = _status(pid)
        was_loaded = status[_MEMORY] == b"0" or status[_START_OF_CODE] != b"0"
        if not was_loaded:
            time.sleep(_POLL_SECONDS)


def _status(pid: int) -> list[bytes]:
    """The fields that follow its name: see proc_pid_stat(5)."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def _from_ps() -> Iterator[Process]:
    columns = [f"-o{name}=" for name in ("pid", "ppid", "pgid", "stat", "command")]
    # In a session of its own, or it would find itself in the group.
    listing = subprocess.run(
        ["/bin/ps", "axeww", *columns], capture_output=True, start_new_session=True, check=False
    )
    for line in listing.stdout.splitlines():
        pid, parent, group, state = line.split()[:4]
        if not state.startswith(b"Z"):
            yield Process(int(pid), int(parent), int(group), line)


def _end_orphans(grace_seconds: float, signs: Collection[str]) -> None:
    orphans = Descendants(os.getpgrp(), signs)
    give_up = time.monotonic() + grace_seconds
    if grace_seconds and orphans.send(signal.SIGTERM):
        while orphans.find() and time.monotonic() < give_up:
            time.sleep(10 * _POLL_SECONDS)
    orphans.kill()


if __name__ == "__main__":
    _end_orphans(float(sys.argv[1]), sys.argv[2:])
