"""Storing how an agent ended. The runner does it, or in its absence the scribe: the first wins."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.session import Report
from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Cause, Dispatch, Source
from os_sdlc.text import one_line
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.handoffs.late import keep_final_message
from os_sdlc.workflow.handoffs.submit import agent_ended, handoff_in
from os_sdlc.workflow.handoffs.verdict_line import split_verdict_line
from os_sdlc.workflow.sweep.deadlines import fail_if_overdue


class AgentOutput(NamedTuple):
    """What is kept of all that an agent printed."""

    report: Report
    at: datetime  # when it said its last words, by this machine's clock
    stderr_tail: str = ""
    complaint: str | None = None  # for the person, of a report that we could not read

    def cut_short(self, how: str) -> "AgentOutput":
        """It was stopped. Its verdict, or its host's error, counts only if it had finished."""
        report = self.report
        if not (report.finished and report.cause):
            report = report._replace(error=how).explained_by(Diagnosis(Cause.INTERRUPTED))
        conclusive = report.conclusive and report.finished
        return self._replace(report=report._replace(conclusive=conclusive))


def has_a_verdict(tx: Transaction, dispatch: Dispatch, output: AgentOutput) -> bool:
    in_time = output.report.conclusive and not dispatch.overdue(output.at + tx.skew())
    return in_time and handoff_in(tx, dispatch, output.report.message) is not None


def store_ending(dispatch_id: int, output: AgentOutput, tx: Transaction, now: datetime) -> Dispatch:
    dispatch, report = dispatches.lock(tx, dispatch_id), output.report
    _store_facts(tx, dispatch, report)
    if dispatch.pending and has_a_verdict(tx, dispatch, output):
        agent_ended(tx, dispatch, report.message, report.error, Source.RUNNER, now)
        return dispatches.get(tx, dispatch.id)
    _keep_handoffs(tx, dispatch, report.earlier, now)
    keep_final_message(tx, dispatch, report.message, Source.RUNNER, now)
    fail_if_overdue(tx, dispatch, now)
    agent_ended(tx, dispatch, "", report.error, Source.RUNNER, now, report.cause)
    return dispatches.get(tx, dispatch.id)


def store_wait(
    dispatch_id: int, output: AgentOutput, until: datetime, tx: Transaction, now: datetime
) -> Dispatch:
    """The agent met a usage limit. Its dispatch waits, unless it has come to an end anyway."""
    dispatch, report = dispatches.lock(tx, dispatch_id), output.report
    if dispatch.resumes_at:  # an earlier try was stored, though its reply was lost
        return dispatch
    if not dispatch.pending or dispatch.overdue(now) or has_a_verdict(tx, dispatch, output):
        return store_ending(dispatch_id, output, tx, now)
    _store_facts(tx, dispatch, report)
    _keep_handoffs(tx, dispatch, (*report.earlier, report.message), now)
    claims.wait_for_limit(tx, dispatch, until, now, report.message)
    return dispatches.get(tx, dispatch.id)


def store_session(tx: Transaction, dispatch: Dispatch, session_id: str | None) -> None:
    if dispatch.host and session_id not in (None, dispatch.session_id):
        dispatches.set_session(tx, dispatch.id, dispatch.host, session_id)


def _store_facts(tx: Transaction, dispatch: Dispatch, report: Report) -> None:
    handoffs.set_usage(tx, dispatch.id, report.usage)
    store_session(tx, dispatch, report.session_id)
    if report.model:
        dispatches.set_model(tx, dispatch.id, one_line(str(report.model), 200))


def _keep_handoffs(
    tx: Transaction, dispatch: Dispatch, messages: Sequence[str], now: datetime
) -> None:
    """A remark that followed a handoff, as when background work ends, must not lose it."""
    node = node_of(tx, dispatch)
    for message in messages:
        if split_verdict_line(node, message):
            keep_final_message(tx, dispatch, message, Source.RUNNER, now)
