"""The reaper: it fails what is overdue, and what has lost the process that supervised it.

A wait that has lost its process is not failed, but freed for the next one to take up.
"""

from collections.abc import Container
from contextlib import suppress
from datetime import datetime
from functools import partial

from os_sdlc.ledger import dispatches, families, gates
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Cause, Dispatch, Outcome, Reason, Source, Worker, failure
from os_sdlc.system.locks import discard, has_died, is_held
from os_sdlc.text import duration
from os_sdlc.workflow.kinds import kind_named, only_waits
from os_sdlc.workflow.trouble import Write, write_each


def reap(ledger: Ledger, now: datetime, spared: Container[int] = ()) -> bool:
    """Return whether it found a dispatch to fail."""
    # Read first, so that the usual case, with nothing to reap, takes no write lock.
    with ledger.reading() as tx:
        late = dispatches.past_deadline(tx, now)
        supervised = dispatches.supervised_here(tx)
        dead_gates = [gate for gate in gates.unended_here(tx) if has_died(gate.lock_path)]
    lost = {each for each in supervised if each.lock_path and has_died(each.lock_path)}
    overdue = {each for each in late if each.overdue(now) and each.id not in spared}
    writes: list[Write] = [
        (each.implementation_id, partial(_reap_one, suspect=each, lost=each in lost, now=now))
        for each in sorted(lost | overdue)
        if each in lost or not runner_has_its_verdict(each)
    ]
    write_each(ledger, writes)
    if dead_gates:
        with ledger.transaction() as tx:
            for gate in dead_gates:
                gates.end_if_open(tx, gate.id, None, now)
    for path in [each.lock_path for each in lost] + [gate.lock_path for gate in dead_gates]:
        discard(path or "")
    return bool(writes)


def verdict_lock(lock_path: str) -> str:
    """The lock that is held while the runner has an agent's verdict, and has yet to store it."""
    return f"{lock_path}-verdict"


def runner_has_its_verdict(dispatch: Dispatch) -> bool:
    with suppress(OSError):
        return bool(dispatch.lock_path and is_held(verdict_lock(dispatch.lock_path)))
    return False


def _reap_one(tx: Transaction, suspect: Dispatch, lost: bool, now: datetime) -> None:
    dispatch = dispatches.lock(tx, suspect.id)  # it may have been claimed or extended since
    from os_sdlc.workflow.claims import free_wait
    from os_sdlc.workflow.settling import settle

    if not lost:
        fail_if_overdue(tx, dispatch, now)
    elif not only_waits(dispatch):
        # Even if it is overdue too, so that the reason doesn't depend on when we sweep.
        settle(tx, dispatch, _lost(dispatch), Source.REAPER, now)
    elif dispatch.lock_path == suspect.lock_path:  # otherwise another gate has claimed it since
        free_wait(tx, dispatch, "its gate died", Source.REAPER, now)
        fail_if_overdue(tx, dispatches.get(tx, dispatch.id), now)


def fail_if_overdue(tx: Transaction, dispatch: Dispatch, now: datetime) -> None:
    if dispatch.overdue(now):
        if dispatch.worker == Worker.CHILDREN:
            ids = [each.id for each in families.children_of(tx, dispatch)]
            from os_sdlc.workflow.cancelling import cancel_each

            cancel_each(tx, ids, "its parent ran out of time", Source.REAPER, now)
        from os_sdlc.workflow.settling import settle

        settle(tx, dispatch, _overdue(dispatch), Source.REAPER, now)


def _overdue(dispatch: Dispatch) -> Outcome:
    allowed = duration(dispatch.allowed_seconds or 0)
    if only_waits(dispatch) and dispatch.started_at:
        how = "nobody was looking" if dispatch.unattended else "still pending"
        seen = kind_named(dispatch.kind).last_seen(dispatch)
        return failure(Reason.DEADLINE_EXCEEDED, f"{how} at its deadline of {allowed}", seen)
    what = "not settled" if dispatch.started_at else "never started"
    what = "not answered" if dispatch.worker == Worker.PERSON else what
    return failure(Reason.DEADLINE_EXCEEDED, f"{what} within its deadline of {allowed}")


def _lost(dispatch: Dispatch) -> Outcome:
    if dispatch.worker == Worker.COMMAND:
        return failure(Reason.COMMAND_ERROR, "its gate died before the command had ended")
    from os_sdlc.workflow.settling import UNSETTLED

    if dispatch.resumes_at:
        detail = f"{UNSETTLED}: its runner died while it waited for a usage limit to reset"
        return failure(Reason.STOPPED_WITHOUT_SETTLEMENT, detail, cause=Cause.USAGE_LIMIT)
    detail = f"{UNSETTLED}: its runner died"
    return failure(Reason.STOPPED_WITHOUT_SETTLEMENT, detail, cause=Cause.INTERRUPTED)
