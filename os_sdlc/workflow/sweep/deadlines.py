"""The reaper: it fails what is overdue, has stalled, or has lost the process that supervised it.

A wait that has lost its process is not failed, but freed for the next one to take up. So is a
landing that only stood in the queue.
"""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from os_sdlc.hosts import records, transcripts
from os_sdlc.hosts.records import TurnState
from os_sdlc.ledger import bindings, dispatches, events, families, gates, tasks
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Activity, Cause, Dispatch, Outcome, Reason, Source, Worker, failure
from os_sdlc.system.files import stat_or_none
from os_sdlc.system.locks import discard, has_died, is_held
from os_sdlc.system.logs import HEAD_BYTES, stderr_log_of
from os_sdlc.text import duration
from os_sdlc.workflow.engine.claims import free_wait, with_a_new_deadline
from os_sdlc.workflow.engine.refusals import Write, warn_and_go_on, write_each
from os_sdlc.workflow.engine.settle import UNSETTLED, settle
from os_sdlc.workflow.handoffs.late import keep_final_message
from os_sdlc.workflow.kinds import holds_no_job, kind_named, only_waits
from os_sdlc.workflow.steering.control import cancel_each
from os_sdlc.workflow.sweep.sleep import last_woke_at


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
        (each.task_id, partial(_reap_one, suspect=each, lost=each in lost, now=now))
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
    if not lost:
        fail_if_overdue(tx, dispatch, now)
    elif dispatch.lock_path != suspect.lock_path:
        pass  # another gate has claimed it since
    elif holds_no_job(dispatch) and dispatch.activity == Activity.QUEUED:
        free_wait(tx, with_a_new_deadline(dispatch, now), "its gate died", Source.REAPER, now)
    elif not only_waits(dispatch):
        # Even if it is overdue too, so that the reason doesn't depend on when we sweep.
        settle(tx, dispatch, _lost(dispatch), Source.REAPER, now)
    else:
        free_wait(tx, dispatch, "its gate died", Source.REAPER, now)
        fail_if_overdue(tx, dispatches.get(tx, dispatch.id), now)


def fail_if_overdue(tx: Transaction, dispatch: Dispatch, now: datetime) -> None:
    if dispatch.overdue(now):
        if dispatch.worker == Worker.CHILDREN:
            ids = [each.id for each in families.children_of(tx, dispatch)]
            cancel_each(tx, ids, "its parent ran out of time", Source.REAPER, now)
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
    if dispatch.resumes_at:
        detail = f"{UNSETTLED}: its runner died while it waited for a usage limit to reset"
        return failure(Reason.STOPPED_WITHOUT_SETTLEMENT, detail, cause=Cause.USAGE_LIMIT)
    detail = f"{UNSETTLED}: its runner died"
    return failure(Reason.STOPPED_WITHOUT_SETTLEMENT, detail, cause=Cause.INTERRUPTED)


def fail_stalled(ledger: Ledger, suspects: Iterable[Dispatch], now: datetime) -> None:
    writes: list[Write] = []
    for each in suspects:
        with warn_and_go_on(ledger, each.task_id):
            # The runner stops an agent whose verdict it has heard, and stores that verdict.
            if is_stalled(ledger, each, now) and not runner_has_its_verdict(each):
                writes.append((each.task_id, partial(_fail, suspect=each, now=now)))
    write_each(ledger, writes)


def is_stalled(ledger: Ledger, dispatch: Dispatch, now: datetime) -> bool:
    """The cheapest signs come first, since every sweep asks."""
    if not (dispatch.idle_seconds and dispatch.activity == Activity.WORKING):
        return False
    since = now - timedelta(seconds=dispatch.idle_seconds)
    if any(at and at > since for at in (dispatch.started_at, dispatch.active_at)):
        return False
    with ledger.reading() as tx:
        binding, skew = bindings.get(tx, dispatch.id), tx.skew()
    is_fresh = partial(_any_written, since=(since - skew).timestamp())
    logs = _logs(dispatch)
    if is_fresh([*logs, binding.transcript or ""]):
        return False
    with ledger.reading() as tx:
        if _is_excused(tx, dispatch, since):
            return False
    began = (dispatch.created_at - skew).timestamp()
    agent = _with_transcript(binding, dispatch, began)
    if not agent.transcript:
        return bool(logs) and all(map(_is_being_kept, logs))
    return not is_fresh(chain([agent.transcript], transcripts.transcripts_under(agent, began)))


def _any_written(paths: Iterable[str], since: float) -> bool:
    return any(records.changed_at(path) > since for path in paths)


def _logs(dispatch: Dispatch) -> list[str]:
    log = dispatch.log_path
    return [log, stderr_log_of(log)] if log else []


def _is_being_kept(log: str) -> bool:
    """One that was deleted, or is full, shows nothing however much the agent prints."""
    status = stat_or_none(log)
    return status is not None and status.st_size < HEAD_BYTES


def _is_excused(tx: Transaction, dispatch: Dispatch, since: datetime) -> bool:
    """Whether it has been in a queue, at a prompt, asleep or in a gate since then."""
    if any(at and at > since for at in (events.working_since(tx, dispatch), last_woke_at(tx))):
        return True
    task = tasks.get(tx, dispatch.task_id)
    for gate in gates.open_here_since(tx, since):
        # Some hosts' shells don't say which agent they serve, so such a gate may be this one's.
        is_anyones = not (gate.agent_dispatch_id or gate.dispatch_id)
        is_near = gate.checkout == (task.checkout or task.directory)
        if gate.agent_dispatch_id == dispatch.id or (is_anyones and is_near):
            return True
    return False


def _with_transcript(binding: Binding, dispatch: Dispatch, began: float) -> Binding:
    """Search afresh: a transcript can move, and the runner's agents need no hook to bind them."""
    if dispatch.log_path and not binding.agent_id:
        session = dispatch.session_id or transcripts.session_in(dispatch.log_path, dispatch.host)
        binding = binding._replace(host=dispatch.host, agent_id=session)
    found = transcripts.find(binding, began) if binding.agent_id else None
    path = found[0] if found else binding.transcript
    return binding._replace(transcript=path if path and os.path.isfile(path) else None)


def _fail(tx: Transaction, suspect: Dispatch, now: datetime) -> None:
    dispatch = dispatches.lock(tx, suspect.id)
    if dispatch != suspect:
        return
    binding = bindings.get(tx, dispatch.id)
    turn = transcripts.probe(binding.transcript or "", binding.host)
    if turn.state == TurnState.COMPLETE:  # it waits for background work, and may have reported
        keep_final_message(tx, dispatch, turn.message, Source.REAPER, now)
    detail = f"no sign of life for {duration(dispatch.idle_seconds or 0)}"
    settle(tx, dispatch, failure(Reason.STALLED, detail), Source.REAPER, now)
