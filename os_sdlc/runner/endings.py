"""Storing how an agent ended. The runner does it, or in its absence the scribe: the first wins."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.hosts.session import Report
from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Source
from os_sdlc.workflow.reaper import fail_if_overdue
from os_sdlc.workflow.routing import split_verdict_line
from os_sdlc.workflow.settling import agent_ended, handoff_in, keep_final_message, node_of


class AgentOutput(NamedTuple):
    """What is kept of all that an agent printed."""

    report: Report
    at: datetime  # when it said its last words, by this machine's clock
    stderr_tail: str = ""

    def exited(self, status: int) -> "AgentOutput":
        if not status or self.report.error:
            return self
        last_line = (self.stderr_tail or self.report.message).strip().rpartition("\n")[2]
        error = f"exit {status}: {last_line}".rstrip(": ")
        return self._replace(report=self.report._replace(error=error))

    def cut_short(self, cause: str) -> "AgentOutput":
        """The agent was stopped. Its verdict counts only if it had already finished."""
        conclusive = self.report.conclusive and self.report.finished
        return self._replace(report=self.report._replace(error=cause, conclusive=conclusive))


def store_ending(dispatch_id: int, output: AgentOutput, tx: Transaction, now: datetime) -> Dispatch:
    dispatch, report = dispatches.lock(tx, dispatch_id), output.report
    handoffs.set_usage(tx, dispatch.id, report.usage)
    in_time = report.conclusive and not dispatch.overdue(output.at + tx.skew())
    if dispatch.pending and in_time and handoff_in(tx, dispatch, report.message):
        agent_ended(tx, dispatch, report.message, report.error, Source.RUNNER, now)
        return dispatches.get(tx, dispatch.id)
    # A remark that followed a handoff, as when background work ends, must not lose that handoff.
    node = node_of(tx, dispatch)
    handed_in = [each for each in report.earlier if split_verdict_line(node, each)]
    for message in (*handed_in, report.message):
        keep_final_message(tx, dispatch, message, Source.RUNNER, now)
    fail_if_overdue(tx, dispatch, now)
    agent_ended(tx, dispatch, "", report.error, Source.RUNNER, now)
    return dispatches.get(tx, dispatch.id)
