"""The machine's slots, first come first served.

Each gate holds a lock on a numbered ticket. It may start when all the living tickets before it
have started, and are fewer than the slots. A gate that dies drops out with its lock.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from os_sdlc.errors import Problem
from os_sdlc.system.locks import Lock, discard, exclusively, is_held
from os_sdlc.text import one_line, quoted

PARENT_VARIABLE = "OS_SDLC_GATE_TICKET"
_WAITING, _STARTED = b"w", b"s"  # a ticket's first byte; its command follows


def slot_count() -> int:
    given = os.environ.get("OS_SDLC_GATE_SLOTS", "").strip()
    if not given:
        return max(1, (os.cpu_count() or 1) // 2)
    if not given.isdecimal() or int(given) < 1:
        message = f"OS_SDLC_GATE_SLOTS is {given!r}, not a whole number from 1"
        raise Problem("bad_setting", message, "unset OS_SDLC_GATE_SLOTS")
    return int(given)


def private_folder() -> str:
    """This user's own temporary folder, which sandboxes can write."""
    folder = os.path.join(tempfile.gettempdir(), f"os-sdlc-{os.getuid()}")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        message = f"{folder} is not a private folder of yours"
        remedy = f"remove it (rm -r {quoted(folder)}), or set TMPDIR to another folder"
        raise Problem("unsafe_folder", message, remedy)
    return folder


class Ticket:
    """A place in line. A gate inside another shares its parent's, or the two would deadlock."""

    def __init__(self, command: str) -> None:
        self.slots = slot_count()
        self.path = os.environ.get(PARENT_VARIABLE, "")
        self.lock: Lock | None = None
        if self.path and is_held(self.path):
            return
        self._folder = private_folder()
        with self._line() as numbers:
            self._number = max(numbers, default=0) + 1
            self.lock = Lock(self._folder, str(self._number))
            os.write(self.lock.fd, _WAITING + one_line(command, 80).encode(errors="replace"))
        self.path = self.lock.path

    @contextmanager
    def _line(self) -> Iterator[list[int]]:
        with exclusively(os.path.join(self._folder, "line"), timeout=30):
            living = []
            for name in filter(str.isdecimal, os.listdir(self._folder)):
                if is_held(path := os.path.join(self._folder, name)):
                    living.append(int(name))
                else:
                    discard(path)
            yield sorted(living)

    def waits_for(self) -> list[str]:
        """The commands ahead of this one. Empty once its turn has come."""
        if not self.lock:
            return []
        ahead = []
        with self._line() as numbers:
            for number in numbers:
                if number < self._number:
                    with (
                        suppress(FileNotFoundError),
                        open(f"{self._folder}/{number}", "rb") as file,
                    ):
                        ahead.append(file.read())
        if len(ahead) < self.slots and all(ticket.startswith(_STARTED) for ticket in ahead):
            return []
        return [ticket[1:].decode(errors="replace") for ticket in ahead]

    def mark_started(self) -> None:
        if self.lock:
            os.pwrite(self.lock.fd, _STARTED, 0)

    def release(self) -> None:
        if self.lock:
            self.lock.close()
            self.lock = None
