"""A gate that belongs to no dispatch, and waiting for gates."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.gates.running import Gate
from os_sdlc.gates.supervision import Watch, store_patiently
from os_sdlc.ledger import dispatches, gates
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.model.observer import Observer
from os_sdlc.workflow.kinds import only_waits
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS, swept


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
