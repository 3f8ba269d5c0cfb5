"""The reconciler: it corrects the ledger by the transcripts, for when no hook fires."""

from datetime import datetime
from functools import partial

from os_sdlc.ledger import bindings, dispatches, gates
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Activity, Dispatch, Source
from os_sdlc.system.locks import has_died
from os_sdlc.workflow.inspection import Inspection, inspect, last_words
from os_sdlc.workflow.trouble import Write, warn_and_go_on, write_each


def reconcile(ledger: Ledger, watched: list[tuple[Binding, Dispatch]], now: datetime) -> set[int]:
    """Return the dispatches that the reaper must leave: their turn ended before the deadline."""
    with ledger.reading() as tx:
        gated = {gate.thread_id for gate in gates.unended_here(tx) if not has_died(gate.lock_path)}
        skew = tx.skew()
    spared = set()
    news: list[Write] = []
    for binding, dispatch in watched:
        with warn_and_go_on(ledger, dispatch.implementation_id):
            inspection = inspect(binding, dispatch, gated, now, skew)
            if inspection.in_time:
                spared.add(dispatch.id)
            decided = inspection.ending and (inspection.quiet or not inspection.in_time)
            if decided or inspection.binding != binding:
                apply = partial(_apply, before=binding, inspection=inspection, now=now)
                news.append((dispatch.implementation_id, apply))
    write_each(ledger, news)
    return spared


def _apply(tx: Transaction, before: Binding, inspection: Inspection, now: datetime) -> None:
    from os_sdlc.workflow import claims
    from os_sdlc.workflow.agent_endings import agent_ended
    from os_sdlc.workflow.late_handoffs import keep_final_message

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
