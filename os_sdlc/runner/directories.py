"""One task at a time works in a directory, whichever runner or ledger it has.

A runner locks one byte of the directory itself, whose number says for which task. So there is no
file to delete, and the claim ends when its holders die.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from os_sdlc.ledger import families
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Task
from os_sdlc.model.observer import Observer
from os_sdlc.system.locks import held_bytes, hold_byte

_LEDGERS, _IDS = 2**13, 2**24
_FIRST_BYTE = 2**62  # those below stand for lock files
_BYTES = range(_FIRST_BYTE, _FIRST_BYTE + _LEDGERS * _IDS * _IDS)


class Claim(NamedTuple):
    ledger: int
    family: int  # the task that a person started
    task: int

    @classmethod
    def of(cls, tx: Transaction, task: Task) -> "Claim":
        *_, top = task, *families.ancestors(tx, task)
        ledger = crc32(os.fsencode(str(tx.location)))
        return cls(ledger % _LEDGERS, top.id % _IDS, task.id % _IDS)

    @classmethod
    def at(cls, byte: int) -> "Claim":
        rest, task = divmod(byte - _FIRST_BYTE, _IDS)
        return cls(*divmod(rest, _IDS), task)

    @property
    def byte(self) -> int:
        return _FIRST_BYTE + (self.ledger * _IDS + self.family) * _IDS + self.task


def workplace_of(task: Task) -> str:
    """An agent that starts in a subfolder can edit the whole checkout."""
    return task.checkout or task.directory


class Directories:
    """Those that one run has entered. Only its main thread enters and leaves."""

    def __init__(self, shares: bool, environment: Mapping[str, str], progress: Observer) -> None:
        self.shares = shares
        # A step that has started this run waits for it, so we must not wait for that step.
        self._enclosing = environment.get("OS_SDLC_IMPLEMENTATION")
        self._progress = progress
        self._entered: dict[int, list[int]] = {}  # each task's descriptor, if it has one
        self._ours: set[Claim] = set()
        self._said: set[tuple[str, Claim | None]] = set()

    def __contains__(self, task_id: int) -> bool:
        return task_id in self._entered

    def enter(self, task: Task, claim: Claim) -> bool:
        """Return False, and say why, if another family works there."""
        if task.id in self._entered:
            return True
        try:
            fd = os.open(workplace_of(task), os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            self._entered[task.id] = []  # its step will make it, or say what is wrong
            return True
        other = None
        with suppress(OSError):  # not every file system can lock a folder
            if not (other := self._other_than(claim, fd)):
                hold_byte(fd, claim.byte)
                other = self._other_than(claim, fd)  # of two who come at once, neither stays
        if other:
            os.close(fd)
            self._say_who_is_there(task, claim, other)
        else:
            self._entered[task.id] = [fd]
            self._ours.add(claim)
        return not other

    def leave(self, task_id: int) -> None:
        for fd in self._entered.pop(task_id, ()):
            os.close(fd)

    def close(self) -> None:
        for task_id in list(self._entered):
            self.leave(task_id)

    def held_for(self, task_id: int) -> list[int]:
        """The descriptors of its claim, which lasts for as long as a copy of one is open."""
        return self._entered.get(task_id, [])

    def _other_than(self, ours: Claim, fd: int) -> Claim | None:
        found = () if self.shares else map(Claim.at, held_bytes(fd, _BYTES))
        others = (each for each in found if (each.ledger, each.family) != ours[:2])
        return next((each for each in others if str(each.task) != self._enclosing), None)

    def _say_who_is_there(self, task: Task, ours: Claim, other: Claim) -> None:
        """A backlog would say it for every task, so this run's own turns are explained once."""
        if (said := (workplace_of(task), None if other in self._ours else other)) not in self._said:
            self._said.add(said)
            whose = "" if other.ledger == ours.ledger else " of another ledger"
            self._progress.held_up(
                task.id,
                f"waits for task {other.task}{whose}: one task at a time works in {said[0]}."
                " For more at once, give them worktrees, or use --share-directory",
            )
