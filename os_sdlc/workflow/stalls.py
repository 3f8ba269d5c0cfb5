"""Failing an agent that has shown no sign of life for its `idle_minutes`."""

import os
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from os_sdlc.hosts import delegation, records, transcripts
from os_sdlc.hosts.turns import TurnState
from os_sdlc.ledger import bindings, dispatches, gates, implementations
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Activity, Dispatch, Reason, Source, failure
from os_sdlc.system.logs import HEAD_BYTES, stderr_log_of
from os_sdlc.system.reading import stat_or_none
from os_sdlc.text import duration
from os_sdlc.workflow.late_handoffs import keep_final_message
from os_sdlc.workflow.reaper import runner_has_its_verdict
from os_sdlc.workflow.settling import settle
from os_sdlc.workflow.sleep import last_woke_at
from os_sdlc.workflow.trouble import Write, warn_and_go_on, write_each


def fail_stalled(ledger: Ledger, suspects: Iterable[Dispatch], now: datetime) -> None:
    writes: list[Write] = []
    for each in suspects:
        with warn_and_go_on(ledger, each.implementation_id):
            # The runner stops an agent whose verdict it has heard, and stores that verdict.
            if is_stalled(ledger, each, now) and not runner_has_its_verdict(each):
                writes.append((each.implementation_id, partial(_fail, suspect=each, now=now)))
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
    return not is_fresh(chain([agent.transcript], delegation.transcripts_under(agent, began)))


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
    if any(at and at > since for at in (dispatches.working_since(tx, dispatch), last_woke_at(tx))):
        return True
    task = implementations.get(tx, dispatch.implementation_id)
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
        session = dispatch.session_id or delegation.session_in(dispatch.log_path, dispatch.host)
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
