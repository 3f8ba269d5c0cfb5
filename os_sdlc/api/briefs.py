"""What an agent reads: `subagent-start`, `brief` and `handoff`."""

import os

from os_sdlc.api.context import Context
from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import LedgerReadOnly, Problem
from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch
from os_sdlc.model.phrases import WITHOUT_THE_LEDGER
from os_sdlc.workflow import brief as briefs
from os_sdlc.workflow.particulars import dispatch_ref
from os_sdlc.workflow.starting import start_agent

if TYPE_CHECKING:
    from os_sdlc.api.replies import Brief, Handoff


def subagent_start(
    context: Context, dispatch_id: int, agent_id: str | None, transcript: str | None
) -> "Brief":
    transcript = transcript and context.path(transcript)
    try:
        with context.opened(for_dispatch=dispatch_id) as (ledger, now), ledger.transaction() as tx:
            started = start_agent(tx, dispatch_id, agent_id, transcript, os.environ, now)
            if not isinstance(started, Problem):
                tx.location.subfolder("handoffs")
                return _brief(tx, started)
    except LedgerReadOnly as problem:
        again = context.command("brief", dispatch_id)
        problem.remedy += f"; or read the brief with `{again}`, and {WITHOUT_THE_LEDGER}"
        raise
    raise started


def brief(context: Context, dispatch_id: int, full: bool) -> "Brief":
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        return _brief(tx, dispatches.get(tx, dispatch_id), full)


def _brief(tx: Transaction, dispatch: Dispatch, full: bool = False) -> "Brief":
    text = briefs.brief(tx, dispatch, full=full)
    return {**dispatch_ref(dispatch), "state": dispatch.shown_state, "brief": text}


def handoff(context: Context, dispatch_id: int) -> "Handoff":
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        kept = handoffs.get(tx, dispatches.get(tx, dispatch_id).id)
    return {
        "dispatch_id": dispatch_id,
        "content": kept.content,
        "late_content": kept.late_content,
        "late_verdict": kept.late_verdict,
        "tested_commit": kept.tested_commit,
        "tested_dirty": kept.tested_dirty,
        "cost_usd": kept.cost_usd,
        "input_tokens": kept.input_tokens,
        "output_tokens": kept.output_tokens,
    }
