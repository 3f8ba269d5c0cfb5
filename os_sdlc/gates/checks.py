"""A gate that belongs to no dispatch, and waiting for gates."""

import time
from collections.abc import Sequence

from os_sdlc.gates.running import Audience, Gate
from os_sdlc.gates.supervision import Watch, store_patiently
from os_sdlc.ledger import gates
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.workflow.sweep import TICK_SECONDS, swept


def run_check(gate: Gate, ledger: Ledger | None, audience: Audience) -> int:
    """Return the status to exit with. With no ledger, the gate still takes a slot and logs."""
    entry, status = gate.entry, None
    keep_watch = Watch(ledger, None).ended if ledger else lambda: False
    audience.say(f"{f'gate {entry.id}' if entry else 'this gate'} logs to {gate.log_path}")
    if gate.wait_for_slot(audience, keep_watch):
        if ledger and entry and not entry.started_at:
            store_patiently(ledger, lambda tx, now: gates.mark_started(tx, entry.id, now))
        status = gate.run(audience, keep_watch).status
    if ledger and entry:
        store_patiently(ledger, lambda tx, now: gates.end_if_open(tx, entry.id, status, now))
    return 128 + (gate.signalled or 0) if status is None else status


def wait_for(ledger: Ledger, ids: Sequence[int], checkout: str) -> list[GateRecord]:
    """Block until the named gates have ended; with none named, those now open in the checkout."""
    with ledger.reading() as tx:
        ids = ids or [gate.id for gate in gates.unended_here(tx) if gate.checkout == checkout]
    while True:
        with ledger.reading() as tx:
            found = [gates.get(tx, id) for id in ids]
        if all(gate.ended_at for gate in found):
            return found
        time.sleep(TICK_SECONDS)
        swept(ledger)
