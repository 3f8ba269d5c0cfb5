"""Running one gate: wait for a slot, run the command, log it, and record how it ended."""

import errno
import os
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from os_sdlc.gates import owners
from os_sdlc.gates.slots import PARENT_VARIABLE, Ticket, private_folder
from os_sdlc.ledger import gates
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.ledger.location import workplace
from os_sdlc.system.locks import Lock
from os_sdlc.system.logs import Log
from os_sdlc.system.processes import STDERR, Command, Group, shell_status

TAIL_CHARACTERS = 8000
_QUEUE_POLL_SECONDS = 0.05


class Audience(NamedTuple):
    """Who is told what a gate does."""

    say: Callable[[str], None] = lambda news: None
    show: Callable[[int, bytes], None] = lambda stream, data: None


class Result(NamedTuple):
    status: int | None  # as a shell reports it; None if the gate stopped the command
    tail: str = ""


class Gate:
    """Takes its place in line at once. It counts as alive until `close`."""

    def __init__(self, command: Command, text: str) -> None:
        self.command = command
        self.text = text
        self.entry: GateRecord | None = None  # what `register` gave, once that is stored
        self.signalled: int | None = None
        self._ticket = Ticket(text)
        self._lock: Lock | None = None
        self._group: Group | None = None

    @property
    def log_path(self) -> str:
        if self.entry:
            return self.entry.log_path
        return os.path.join(private_folder(), f"gate-{os.getpid()}.log")

    def register(self, tx: Transaction, dispatch_id: int | None, now: datetime) -> GateRecord:
        self._lock = Lock(tx.location.subfolder("locks"))
        record = GateRecord(
            id=0,
            dispatch_id=dispatch_id,
            machine=tx.location.machine,
            checkout=workplace(self.command.directory),
            lock_path=self._lock.path,
            log_folder=tx.location.subfolder("logs"),
            thread_id=owners.codex_thread(),
            task_id=owners.claude_task(),
            created_at=now,
            command=self.text,
            started_at=None if self._ticket.waits_for() else now,
        )
        return gates.add(tx, record)

    def wait_for_slot(self, audience: Audience, should_stop: Callable[[], bool]) -> bool:
        """Return False if it was stopped first."""
        told: list[str] = []
        while ahead := self._ticket.waits_for():
            if self.signalled or should_stop():
                return False
            if ahead != told:
                slots = f"{self._ticket.slots} on this machine (OS_SDLC_GATE_SLOTS)"
                audience.say(f"waiting for a slot, of {slots}, behind: {'; '.join(ahead[:5])}")
                told = ahead
            time.sleep(_QUEUE_POLL_SECONDS)
        return not self.signalled

    def run(self, audience: Audience, should_stop: Callable[[], bool]) -> Result:
        environment = {**self.command.environment, PARENT_VARIABLE: self._ticket.path}
        locks = [lock.fd for lock in (self._lock, self._ticket.lock) if lock]
        with Log(self.log_path) as log:

            def output(stream: int, data: bytes) -> None:
                log.add(data)
                audience.show(stream, data)

            try:
                self._group = Group(self.command._replace(environment=environment), locks=locks)
            except OSError as error:
                complaint = f"can't run {self.text}: {error.strerror}: {error.filename}\n"
                output(STDERR, complaint.encode(errors="replace"))
                return Result(127 if error.errno == errno.ENOENT else 126, complaint.strip())
            with self._group:
                self._ticket.mark_started()
                if self.signalled:
                    self._group.send(self.signalled)
                returncode = self._group.follow(output, should_stop)
            self._ticket.release()
            status = None if returncode is None else shell_status(returncode)
            return Result(status, log.tail(TAIL_CHARACTERS))

    def pass_on(self, signal_number: int) -> None:
        self.signalled = signal_number
        if self._group:
            self._group.send(signal_number)

    def close(self) -> None:
        self._ticket.release()
        if self._lock:
            self._lock.close()
            self._lock = None
