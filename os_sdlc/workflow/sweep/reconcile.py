"""The reconciler: it corrects the ledger by the transcripts, for when no hook fires."""

from collections.abc import Container
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from os_sdlc.hosts import transcripts
from os_sdlc.hosts.records import Turn, TurnState
from os_sdlc.ledger import bindings, dispatches, gates
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Activity, Dispatch, Source
from os_sdlc.system.files import stat_or_none
from os_sdlc.system.locks import has_died
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.engine.refusals import Write, warn_and_go_on, write_each
from os_sdlc.workflow.handoffs.late import keep_final_message
from os_sdlc.workflow.handoffs.submit import agent_ended

# An ended turn is believed once its transcript is quiet, which is either of these.
CONFIRM_AFTER = timedelta(seconds=4)  # unchanged between two inspections this far apart
UNTOUCHED = timedelta(seconds=60)  # last written this long ago
_LONGEST_PAUSE_SECONDS = 60


class Inspection(NamedTuple):
    binding: Binding  # updated with what was found
    ending: Turn | None = None  # the agent's turn is over, and nothing will wake it in time
    in_time: bool = False  # it ended before the deadline
    quiet: bool = False  # the transcript has stopped changing
    answered: bool = False  # its permission prompt is gone


def inspect(
    binding: Binding,
    dispatch: Dispatch,
    gated: Container[str | None],
    now: datetime,
    skew: timedelta,
) -> Inspection:
    """`gated` holds the agents with a live gate. `skew` turns a file's times into the ledger's."""
    binding = _located(binding, dispatch, now, skew)
    status = stat_or_none(binding.transcript)
    if not (binding.transcript and status):
        return Inspection(binding)
    turn = transcripts.probe(binding.transcript, binding.host)
    unfinished = turn.state == TurnState.IN_PROGRESS
    if unfinished and transcripts.was_cut_off(binding.transcript, turn.host):
        turn = Turn(TurnState.FAILED, message="the host ended it in mid-turn, as at a turn limit")
    touched = datetime.fromtimestamp(status.st_mtime, UTC) + skew
    at = turn.at + skew if turn.at else touched

    ended = turn.ended and at >= dispatch.created_at
    may_go_on = ended and _may_go_on(binding, turn, gated)
    if may_go_on and dispatch.overdue(now):
        return Inspection(binding, turn)  # for its words to be kept
    if may_go_on or not ended:
        if dispatch.activity != Activity.NEEDS_RESPONSE or turn.state == TurnState.UNKNOWN:
            return Inspection(binding)
        # The first inspection can come before the host has written the call that it asks about.
        confirmed = turn.calling is not None and at <= (binding.asked_at or now) + CONFIRM_AFTER
        answered = binding.prompt_unconfirmed and not confirmed
        return Inspection(
            binding._replace(prompt_unconfirmed=not confirmed and not answered), answered=answered
        )

    seen = f"{status.st_size}:{status.st_mtime_ns}"
    if seen != binding.seen_state:
        binding = binding._replace(seen_state=seen, seen_at=now)
    quiet = now - touched >= UNTOUCHED or now - (binding.seen_at or now) >= CONFIRM_AFTER
    return Inspection(binding, turn, at <= (dispatch.deadline_at or at), quiet)


def _may_go_on(binding: Binding, turn: Turn, gated: Container[str | None]) -> bool:
    if binding.agent_id and binding.agent_id in gated:
        return True
    by_choice = turn.state == TurnState.COMPLETE
    return by_choice and transcripts.will_be_woken(binding.transcript or "", turn.host)


def _located(binding: Binding, dispatch: Dispatch, now: datetime, skew: timedelta) -> Binding:
    """Search for a transcript that is missing, or that may have moved."""
    known = binding.transcript or ""
    if stat_or_none(known) and not transcripts.may_have_moved(known, binding.host):
        return binding
    backing_off = binding.search_at is not None and now < binding.search_at
    if (backing_off and not dispatch.overdue(now)) or not (binding.agent_id or binding.session_id):
        return binding
    found = transcripts.find(binding, (dispatch.created_at - skew).timestamp())
    if found and found[0] != known:
        path, agent_id = found[0], binding.agent_id or found[1]
        return binding._replace(transcript=path, agent_id=agent_id, misses=0, search_at=None)
    pause = timedelta(seconds=min(2 ** min(binding.misses, 8), _LONGEST_PAUSE_SECONDS))
    return binding._replace(misses=binding.misses + 1, search_at=now + pause)


def last_words(turn: Turn) -> tuple[str, str | None]:
    """The agent's final message, and the error if it did not end by choice."""
    if turn.state == TurnState.FAILED:
        return "", turn.message or "API error"
    return turn.message, "it was interrupted" if turn.state == TurnState.ABORTED else None


def reconcile(ledger: Ledger, watched: list[tuple[Binding, Dispatch]], now: datetime) -> set[int]:
    """Return the dispatches that the reaper must leave: their turn ended before the deadline."""
    with ledger.reading() as tx:
        gated = {gate.thread_id for gate in gates.unended_here(tx) if not has_died(gate.lock_path)}
        skew = tx.skew()
    spared = set()
    news: list[Write] = []
    for binding, dispatch in watched:
        with warn_and_go_on(ledger, dispatch.task_id):
            inspection = inspect(binding, dispatch, gated, now, skew)
            if inspection.in_time:
                spared.add(dispatch.id)
            decided = inspection.ending and (inspection.quiet or not inspection.in_time)
            if decided or inspection.binding != binding:
                apply = partial(_apply, before=binding, inspection=inspection, now=now)
                news.append((dispatch.task_id, apply))
    write_each(ledger, news)
    return spared


def _apply(tx: Transaction, before: Binding, inspection: Inspection, now: datetime) -> None:
    dispatch = dispatches.lock(tx, before.dispatch_id)
    if not dispatch.pending or bindings.get(tx, dispatch.id) != before:
        return  # it has changed since the inspection
    if inspection.binding.agent_id != before.agent_id:
        claims.bind(tx, dispatch, inspection.binding, Source.RECONCILER, now)
    bindings.save(tx, inspection.binding)
    if inspection.answered:
        claims.set_activity(tx, dispatch, Activity.WORKING, Source.RECONCILER, now)
    elif inspection.ending:
        message, error = last_words(inspection.ending)
        if not inspection.in_time:
            keep_final_message(tx, dispatch, message, Source.RECONCILER, now)
        elif inspection.quiet:
            cause = inspection.ending.cause
            agent_ended(tx, dispatch, message, error, Source.RECONCILER, now, cause)
