"""The reaper: it fails what is overdue, and what has lost the process that supervised it."""

from collections.abc import Container
from datetime import datetime

from os_sdlc.ledger import dispatches, gates
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model import Dispatch, Kind, Outcome, Reason, Source, failure
from os_sdlc.system.locks import discard, is_held
from os_sdlc.text import duration
from os_sdlc.workflow.settling import UNSETTLED, settle


def reap(ledger: Ledger, now: datetime, spared: Container[int] = ()) -> None:
    # Looking first keeps the usual case, with nothing to reap, off the write lock.
    with ledger.reading() as tx:
        late = dispatches.past_deadline(tx, now)
        supervised = dispatches.supervised_here(tx)
        dead_gates = [gate for gate in gates.unended_here(tx) if not is_held(gate.lock_path)]
    lost = {each for each in supervised if each.lock_path and not is_held(each.lock_path)}
    overdue = {each for each in late if each.overdue(now) and each.id not in spared}
    if not (lost or overdue or dead_gates):
        return
    with ledger.transaction() as tx:
        for suspect in sorted(lost | overdue, key=lambda each: (each.implementation_id, each.id)):
            dispatch = dispatches.lock(tx, suspect.id)  # it may have been claimed or extended since
            if suspect in lost:  # first, or the reason would depend on how late we looked
                settle(tx, dispatch, _lost(dispatch), Source.REAPER, now)
            elif dispatch.overdue(now):
                settle(tx, dispatch, _overdue(dispatch), Source.REAPER, now)
        for gate in dead_gates:
            gates.end_if_open(tx, gate.id, None, now)
    for path in [each.lock_path for each in lost] + [gate.lock_path for gate in dead_gates]:
        discard(path or "")


def _overdue(dispatch: Dispatch) -> Outcome:
    what = "not settled" if dispatch.started_at else "never started"
    what = "not answered" if dispatch.kind == Kind.ASK else what
    allowed = duration(dispatch.allowed_seconds or 0)
    return failure(Reason.DEADLINE_EXCEEDED, f"{what} within its deadline of {allowed}")


def _lost(dispatch: Dispatch) -> Outcome:
    if dispatch.kind == Kind.RUN:
        return failure(Reason.COMMAND_ERROR, "its gate died before the command had ended")
    return failure(Reason.STOPPED_WITHOUT_SETTLEMENT, f"{UNSETTLED}: its runner died")
