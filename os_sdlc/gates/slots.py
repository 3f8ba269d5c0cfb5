"""The machine's slots, first come first served.

A slot is a lock on a file, so the kernel keeps the count. The line only decides who may try for
one. It has no lock, which a suspended process could keep: each waiter has a file, named for when it
came, and touches it while it waits. One that falls silent is passed over. If it goes on, it makes
the same file again, and so has its old place. One that is suspended once it has a slot keeps the
slot, since its command runs on.
"""

import fcntl
import os
import tempfile
import time
from contextlib import suppress

from os_sdlc.errors import Problem
from os_sdlc.system.files import private_folder
from os_sdlc.system.locks import ENCLOSING_GATE, Lock, discard, is_held, is_inside_a_gate, try_lock
from os_sdlc.text import one_line

SILENCE_SECONDS = 2.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.025, 0.5
_WAITING, _RUNNING = "waiting-", "running-"  # both kinds of file hold their gate's command


def slot_count() -> int:
    given = os.environ.get("OS_SDLC_GATE_SLOTS", "").strip()
    if not given:
        return max(1, (os.cpu_count() or 1) // 2)
    if not given.isdecimal() or int(given) < 1:
        message = f"OS_SDLC_GATE_SLOTS is {given!r}, not a whole number from 1"
        raise Problem("bad_setting", message, "unset OS_SDLC_GATE_SLOTS")
    return int(given)


def gates_folder() -> str:
    return private_folder(tempfile.gettempdir())


class Ticket:
    """A place in line, and then a slot. Only `pause` ever waits.

    A gate inside another shares its parent's slot, or the two would deadlock. One that needs no
    slot goes at once too, and has none to share.
    """

    def __init__(self, command: str, *, needs_slot: bool = True) -> None:
        self.slots = slot_count()
        self.path = os.environ.get(ENCLOSING_GATE, "")  # what a gate inside this one is given
        self.has_slot = not needs_slot or is_inside_a_gate()
        self._folder = "" if self.has_slot else gates_folder()
        self._name = f"{_WAITING}{time.monotonic_ns():020}-{os.urandom(4).hex()}"
        self._command = one_line(command, 80).encode(errors="replace")
        self._running: list[str] = []
        self._waiting_ahead: list[str] = []
        self._looked_at = time.time()
        self._lenient_until = 0.0
        self._slot: int | None = None
        self._sign: Lock | None = None

    @property
    def locks(self) -> list[int]:
        """The descriptors that keep the slot taken."""
        return [self._slot, self._sign.fd] if self._slot is not None and self._sign else []

    def try_for_slot(self) -> bool:
        """Take a slot if it is this ticket's turn. Call it after each `pause`, to stay in line."""
        if self.has_slot:
            return True
        self._folder = gates_folder()  # a cleaner of temporary files may have removed it
        names = sorted(os.listdir(self._folder))
        self._waiting_ahead = self._from_first_live(
            [self._file(name) for name in names if name.startswith(_WAITING) and name < self._name]
        )
        signs = (self._file(name) for name in names if name.startswith(_RUNNING))
        self._running = [sign for sign in signs if _still_runs(sign)]
        # Gates that were told of more slots than we were may hold some that we never try.
        if not self._waiting_ahead and len(self._running) < self.slots:
            self._take_free_slot()
        if not self.has_slot:
            self._show_up()
        return self.has_slot

    def ahead(self, most: int) -> list[str]:
        """The first commands that were ahead of this one at its last try."""
        commands = []
        for path in [*self._running, *self._waiting_ahead][:most]:
            with suppress(FileNotFoundError), open(path, "rb") as file:
                commands.append(file.read().decode(errors="replace"))
        return commands

    def pause(self) -> None:
        """Those far back look seldom, so a long line costs little."""
        time.sleep(min(_SHORTEST_PAUSE * (1 + len(self._waiting_ahead)), _LONGEST_PAUSE))

    def release(self) -> None:
        if self._folder:
            discard(self._file(self._name))
        if self._sign:
            self._sign.close()
        if self._slot is not None:
            os.close(self._slot)
        self._slot = self._sign = None

    def _file(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _show_up(self) -> None:
        try:
            os.utime(self._file(self._name))
        except FileNotFoundError:
            # On a full disk, a gate with no place in line still gets a slot in the end.
            with suppress(OSError), open(self._file(self._name), "wb") as file:
                file.write(self._command)

    def _from_first_live(self, waiters: list[str]) -> list[str]:
        """Drop the suspended and the dead from the head of the line."""
        now = time.time()
        if abs(now - self._looked_at) > SILENCE_SECONDS - _LONGEST_PAUSE:
            # What kept us away, such as a laptop's sleep, may have kept the others too.
            self._lenient_until = time.monotonic() + SILENCE_SECONDS
        self._looked_at = now
        if time.monotonic() < self._lenient_until:
            return waiters
        for place, path in enumerate(waiters):
            with suppress(FileNotFoundError):
                if now - SILENCE_SECONDS < os.stat(path).st_mtime < time.time() + SILENCE_SECONDS:
                    return waiters[place:]
                discard(path)
        return []

    def _take_free_slot(self) -> None:
        for number in range(self.slots):
            slot = os.open(self._file(f"slot-{number}"), os.O_RDONLY | os.O_CREAT, 0o600)
            if not try_lock(slot, fcntl.LOCK_EX):
                os.close(slot)
                continue
            self._slot = slot
            self._sign = Lock(self._folder, _RUNNING + os.urandom(8).hex())
            with suppress(OSError):
                os.write(self._sign.fd, self._command)
            discard(self._file(self._name))
            self.path, self.has_slot = self._sign.path, True
            return


def _still_runs(sign: str) -> bool:
    with suppress(FileNotFoundError):
        # An empty one may not be locked yet, and its owner would have to wait for our look at it.
        if os.stat(sign).st_size:
            if is_held(sign):
                return True
            discard(sign)
    return False
