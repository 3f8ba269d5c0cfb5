"""Running a gate: wait for a slot, run the command, log it, and record how it ended."""

import errno
import os
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.gates.slots import Ticket, gates_folder
from os_sdlc.gates.supervision import Watch, store_patiently
from os_sdlc.hosts import identity
from os_sdlc.ledger import dispatches, gates
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.ledger.location import Location, workplace
from os_sdlc.model.observer import Observer
from os_sdlc.system.locks import ENCLOSING_GATE, Lock
from os_sdlc.system.logs import TAIL_CHARACTERS, Hider, Log
from os_sdlc.system.processes import STDERR, STDOUT, Command, Group, shell_status
from os_sdlc.text import MIB
from os_sdlc.workflow.engine import callers
from os_sdlc.workflow.kinds import only_waits
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS, swept

_KEPT_BYTES = MIB  # a log that goes on from command to command is begun anew beyond this
_NAMED_AHEAD = 5


class Result(NamedTuple):
    status: int | None  # as a shell reports it; None if the gate stopped the command
    tail: str = ""


class Gate:
    """Takes its place in line at once, and never waits for that. It is alive until `close`."""

    def __init__(
        self, command: Command, text: str, *, in_line: bool = True, needs_slot: bool = True
    ) -> None:
        """Unless `in_line`, it stands for work that needs no slot until `line_up`."""
        self.command = command
        self.text = text
        self.entry: GateRecord | None = None  # what `register` gave, once that is stored
        self.signalled: int | None = None
        self._location: Location | None = None
        self._lock: Lock | None = None
        self._group: Group | None = None
        self._needs_slot = needs_slot
        self._ticket = Ticket(text, needs_slot=needs_slot)
        self._in_line = in_line
        if in_line:
            self._ticket.try_for_slot()

    def line_up(self, text: str) -> None:
        """Take a new place in line, for the next command."""
        self._ticket.release()
        self.text = text
        self._ticket = Ticket(text, needs_slot=self._needs_slot)

    def give_up_slot(self) -> None:
        self._ticket.release()

    @property
    def locks(self) -> list[int]:
        """The descriptors that show that it is alive."""
        return self._lock.fds if self._lock else []

    @property
    def log_path(self) -> str:
        if self.entry:
            return self.entry.log_path
        return os.path.join(gates_folder(), f"gate-{os.getpid()}.log")

    def must_wait(self) -> bool:
        return not self.signalled and not self._ticket.try_for_slot()

    def register(
        self, tx: Transaction, dispatch_id: int | None, shell_task_id: str | None, now: datetime
    ) -> GateRecord:
        """`shell_task_id` is `identity.current_task()`: too slow to ask in a transaction."""
        self._location = tx.location
        self._lock = self._lock or Lock(tx.location.subfolder("locks"))
        agents_own = callers.identify(tx, os.environ).own
        record = GateRecord(
            id=0,
            dispatch_id=dispatch_id,
            machine=tx.location.machine,
            checkout=workplace(self.command.directory),
            lock_path=self._lock.path,
            log_folder=tx.location.path_of("logs"),
            thread_id=identity.agent_id(os.environ),
            shell_task_id=shell_task_id,
            created_at=now,
            command=self.text,
            started_at=now if self._ticket.has_slot or not self._in_line else None,
            agent_dispatch_id=agents_own.id if agents_own else None,
        )
        return gates.add(tx, record)

    def wait_for_slot(self, observer: Observer, should_stop: Callable[[], bool]) -> bool:
        """Return False if it was stopped first."""
        told: list[str] = []
        while self.must_wait():
            if should_stop():
                return False
            if (ahead := self._ticket.ahead(_NAMED_AHEAD)) and ahead != told:
                slots = f"{self._ticket.slots} on this machine (OS_SDLC_GATE_SLOTS)"
                observer.say(f"waiting for a slot, of {slots}, behind: {'; '.join(ahead)}")
                told = ahead
            self._ticket.pause()
        return not self.signalled

    def run(
        self,
        observer: Observer,
        should_stop: Callable[[], bool],
        locks: Sequence[int] = (),
        heading: str = "",
        second_log: Log | None = None,
    ) -> Result:
        """`locks` stay held until the command is dead, even if we die first.

        The log is begun anew, unless there is a `heading` to go on under.
        """
        environment = {**self.command.environment, ENCLOSING_GATE: self._ticket.path}
        locks = [*locks, *self._ticket.locks, *self.locks]
        labels = self._location.values_to_hide() if self._location else {}
        hiders = {stream: Hider(labels) for stream in (STDOUT, STDERR)}
        with self._open_log(observer, heading) as log:

            def keep(stream: int, hidden: bytes) -> None:
                for each in filter(None, (log, second_log)):
                    each.add(hidden)
                if second_log and hidden:  # a landing's check, which the page shows
                    observer.show(stream, hidden)

            def output(stream: int, data: bytes) -> None:
                keep(stream, hiders[stream].take(data))
                if not second_log:  # whoever runs a gate may pipe it on, so gets it exactly
                    observer.show(stream, data)

            try:
                self._group = Group(self.command._replace(environment=environment), locks=locks)
            except OSError as error:
                complaint = f"can't run {self.text}: {error.strerror}: {error.filename}\n"
                output(STDERR, complaint.encode(errors="replace"))
                return Result(127 if error.errno == errno.ENOENT else 126, complaint.strip())
            with self._group:
                if self.signalled:
                    self._group.send(self.signalled)
                returncode = self._group.follow(output, should_stop)
            for stream, hider in hiders.items():
                keep(stream, hider.rest())
            status = None if returncode is None else shell_status(returncode)
            return Result(status, log.tail(TAIL_CHARACTERS))

    def _open_log(self, observer: Observer, heading: str) -> Log:
        try:
            if self.entry and self._location:
                self._location.subfolder("logs")
            if heading:
                self._write_heading(heading)
            return Log(self.log_path, append=bool(heading))
        except OSError as error:
            observer.say(f"the check runs with no log: {error}")
            return Log(os.devnull)  # it still keeps the end of the output, for the handoff

    def _write_heading(self, heading: str) -> None:
        has_room = os.path.exists(self.log_path) and os.path.getsize(self.log_path) < _KEPT_BYTES
        with Log(self.log_path, append=has_room) as log:
            log.add(f"{heading}\n".encode())

    def pass_on(self, signal_number: int) -> None:
        self.signalled = signal_number
        if self._group:
            self._group.send(signal_number)

    def close(self) -> None:
        self._ticket.release()
        if self._lock:
            self._lock.close()
            self._lock = None


def run_check(gate: Gate, ledger: Ledger | None, observer: Observer) -> int:
    """Return the status to exit with. With no ledger, the gate still takes a slot and logs."""
    entry, status = gate.entry, None

    def record(write: Callable[[Transaction, int, datetime], None]) -> None:
        try:
            if ledger and entry:
                store_patiently(ledger, lambda tx, now: write(tx, entry.id, now))
        except Problem as problem:  # the check's status is worth more than the record of it
            observer.say(f"this gate's record is out of date: {problem.message}")

    observer.say(f"{f'gate {entry.id}' if entry else 'this gate'} logs to {gate.log_path}")
    # It leaves the ledger alone while it waits: a line of a hundred would crowd everyone else out.
    if gate.wait_for_slot(observer, lambda: False):
        if entry and not entry.started_at:
            record(gates.mark_started)
        status = gate.run(observer, Watch(ledger, None).ended if ledger else lambda: False).status
    gate.give_up_slot()
    record(lambda tx, id, now: gates.end_if_open(tx, id, status, now))
    return 128 + (gate.signalled or 0) if status is None else status


def wait_for(ledger: Ledger, ids: Sequence[int], checkout: str) -> list[GateRecord]:
    """Block until the named gates have ended; with none named, those now open in the checkout."""
    with ledger.reading() as tx:
        ids = ids or [gate.id for gate in gates.unended_here(tx) if _checks(tx, gate, checkout)]
    while True:
        with ledger.reading() as tx:
            found = [gates.get(tx, id) for id in ids]
        if all(gate.ended_at for gate in found):
            return found
        time.sleep(TICK_SECONDS)
        swept(ledger)


def _checks(tx: Transaction, gate: GateRecord, checkout: str) -> bool:
    """A wait is no check: an agent that blocked on it could be held for hours."""
    is_a_wait = gate.dispatch_id and only_waits(dispatches.get(tx, gate.dispatch_id))
    return gate.checkout == checkout and not is_a_wait
