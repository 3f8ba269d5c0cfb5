"""One agent, run as a child process from its brief, or from a wait for a limit, to its exit."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.gates.scripts import environment_for
from os_sdlc.gates.supervision import Watch, store_patiently
from os_sdlc.hosts.command import ShellCommand
from os_sdlc.hosts.session import Conversation, Report
from os_sdlc.ledger import dispatches, families, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Cause, Dispatch, Source
from os_sdlc.runner.budget import Budget
from os_sdlc.runner.directories import Directories
from os_sdlc.runner.endings import AgentOutput, store_ending, store_session, store_wait
from os_sdlc.runner.host_backoff import Exit, HostBackoff
from os_sdlc.runner.launcher import Launcher, Player
from os_sdlc.runner.limit_waits import Waiting
from os_sdlc.runner.output_process import OutputProcess, RecorderLink
from os_sdlc.runner.output_recorder import RecordingRequest
from os_sdlc.system.locks import Lock
from os_sdlc.system.processes import Group, shell_status
from os_sdlc.text import printable
from os_sdlc.workflow.briefs.brief import write_brief
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.engine.refusals import already_claimed
from os_sdlc.workflow.engine.settle import fail_unstarted
from os_sdlc.workflow.handoffs.verdict_line import split_verdict_line
from os_sdlc.worktrees.registry import directory_error

# After it has settled, an agent needs one more reply to end its turn and report its cost.
LINGER_SECONDS = 60
_KILLED = 128  # a higher status means a signal


class Services(NamedTuple):
    """What the agents of one run share."""

    launcher: Launcher
    scribe: OutputProcess
    holds: HostBackoff
    directories: Directories
    budget: Budget


class AgentJob:
    """Claims a locked dispatch, or ends its wait. It counts as alive until `keeping` closes."""

    def __init__(
        self,
        tx: Transaction,
        dispatch: Dispatch,
        player: Player,
        services: Services,
        keeping: ExitStack,
        now: datetime,
        budget_usd: float | None,
        waited: Waiting | None = None,
    ) -> None:
        services.scribe.require_alive()
        self._services, self._keeping, self._budget_usd = services, keeping, budget_usd
        self._launched_at = now
        self._waited = waited.waited(now) if waited else timedelta()
        self._settled_since: float | None = None
        self._exited_at: datetime | None = None
        self._waits_until: datetime | None = None
        self._player, self._node, self._host = player, player.node, player.name
        self.remark: str | None = None  # for the person, once it has run
        self._lock = waited.lock if waited else self._new_lock(tx, dispatch)
        self.dispatch = (
            claims.end_limit_wait(tx, dispatch, now) if waited else self._claim(tx, dispatch)
        )
        self._prepare(tx, waited.report if waited else None)

    def _new_lock(self, tx: Transaction, dispatch: Dispatch) -> Lock:
        for fd in self._services.directories.held_for(dispatch.task_id):
            self._keeping.callback(os.close, os.dup(fd))  # it keeps its turn while it waits
        return self._keeping.enter_context(closing(Lock(tx.location.subfolder("locks"))))

    def _claim(self, tx: Transaction, dispatch: Dispatch) -> Dispatch:
        dispatch = claims.claim(tx, dispatch, [claims.RUNNER], Source.RUNNER, self._launched_at)
        if dispatch.is_supervised:  # all runners claim by one name
            raise already_claimed(tx, dispatch)
        log_path = os.path.join(tx.location.path_of("logs"), f"dispatch-{dispatch.id}.log")
        dispatch = dispatch._replace(lock_path=self._lock.path, log_path=log_path, host=self._host)
        dispatches.save_if_pending(tx, dispatch)
        dispatches.set_session(tx, dispatch.id, self._host, None)
        if held := self._player.fallback_for:
            dispatches.set_fallback(tx, dispatch.id, held)
            dispatch = dispatch._replace(fallback_for=held, model=None)
        return dispatch

    def _prepare(self, tx: Transaction, before: Report | None) -> None:
        dispatch, location = self.dispatch, tx.location
        task = tasks.get(tx, dispatch.task_id)
        # Not the ledger's session: a hook also stores one that the host does not keep.
        session_id = self._resumes = before.session_id if before else None
        if before and not session_id:
            claims.begin_anew_after_limit(tx, dispatch, self._launched_at)
        # The agent has OS_SDLC_DB, so its commands need no --db.
        if session_id:
            text = claims.prompt_after_limit(tx, dispatch, self._launched_at)
        else:
            text = write_brief(tx, dispatch, location=location.inherited())
        self._command, session = self._services.launcher.prepare(
            self._player,
            task.directory,
            location,
            printable(text),
            environment_for(families.as_placed(tx, task), dispatch),
            session_id=session_id,
            budget_usd=self._budget_usd,
        )
        self._trouble = directory_error(task, location)
        self._request = RecordingRequest(
            location,
            dispatch.id,
            self._node,
            session,
            self._lock.path,
            dispatch.log_path or os.devnull,
            goes_on=before is not None,
            used_before=before.usage if before and not session_id else None,
        )

    def run(
        self,
        ledger: Ledger,
        interrupted: Callable[[], bool],
        keep_trying: Callable[[Exception], bool],
    ) -> Dispatch | Waiting:
        """Run the agent. Return the dispatch as it ended, or its wait, which takes the lock."""
        if self._trouble:
            return store_patiently(ledger, partial(fail_unstarted, self.dispatch.id, self._trouble))
        scribe = self._services.scribe
        with closing(RecorderLink(scribe, self._request, self._lock.fds)) as link:
            output, status = self._follow(ledger, link, interrupted)
            self.remark = output.complaint
            self._charge(output.report, status)
            stored = store_patiently(ledger, partial(self._store, output, status), keep_trying)
            link.stored()
        if not (stored.resumes_at and self._exited_at):
            return stored
        kept, since = self._keeping.pop_all(), self._exited_at
        report = output.report._replace(session_id=output.report.session_id or self._resumes)
        return Waiting(stored, self._player, report, self._lock, kept, since, self._waited)

    def _follow(
        self, ledger: Ledger, link: RecorderLink, interrupted: Callable[[], bool]
    ) -> tuple[AgentOutput, int | None]:
        """What it said, and its exit status, unless we ended it."""
        watch = Watch(ledger, self.dispatch, sweeps=False)
        command = self._command._replace(stdin=link.stdin)
        # If we are killed, the next task must still wait until this agent has died.
        locks = [*self._lock.fds, *self._services.directories.held_for(self.dispatch.task_id)]
        try:
            with link.agents_ends:
                group = Group(command, locks=locks, gently=True, pipes=link.pipes)
        except OSError as error:
            return self._exited(
                _collect(link)._replace(stderr_tail=f"can't start it: {error}"), 126
            )

        def should_stop() -> bool:
            self._store_session(ledger, link.session_id)
            return interrupted() or self._must_be_ended(watch) or link.lingers

        with group:
            ask = link.wind_down if isinstance(self._request.session, Conversation) else None
            returncode = group.wait(link.wait_for_output, should_stop, ask)
        output = _collect(link)
        if returncode is not None or link.lingers:
            return self._exited(output, shell_status(returncode or 0))
        if not watch.past_deadline:
            output = output.cut_short("its runner was interrupted")
        return output, None

    def _exited(self, output: AgentOutput, status: int) -> tuple[AgentOutput, int]:
        try:
            report = self._player.host.explain_exit(output.report, status, output.stderr_tail)
        except Exception as error:  # a plug-in's fault must not lose what the agent said
            report = output.report._replace(error=f"its host is broken: {error!r}")
        return output._replace(report=report), status

    def _store_session(self, ledger: Ledger, session_id: str | None) -> None:
        """At once, so that a person can open the session of an agent that runs."""
        if session_id not in (None, self.dispatch.session_id):
            self.dispatch = self.dispatch._replace(session_id=session_id)
            with suppress(Problem, OSError), ledger.transaction() as tx:  # its ending has it too
                store_session(tx, dispatches.lock(tx, self.dispatch.id), session_id)

    def _must_be_ended(self, watch: Watch) -> bool:
        if not (watch.ended() and watch.dispatch):
            return watch.past_deadline  # the reaper waits for a verdict that the scribe holds
        self._settled_since = self._settled_since or time.monotonic()
        lingers = time.monotonic() - self._settled_since > LINGER_SECONDS
        hangs = watch.dispatch.settled_by == Source.RUNNER  # it gave a verdict, but never exited
        return watch.dispatch.may_still_work or watch.past_deadline or lingers or hangs

    def _charge(self, report: Report, status: int | None) -> None:
        budget = self._services.budget
        budget.stopped_an_agent |= report.cause == Cause.BUDGET
        if report.usage.cost_usd is not None:
            budget.charge(self.dispatch.id, report.usage.cost_usd)
        elif self._budget_usd is not None and self._may_have_spent_it(status):
            budget.assume_spent(self._budget_usd)
        is_a_command = isinstance(self._player.host, ShellCommand)
        if budget.cap and is_a_command and status == 0 and report.usage.cost_usd is None:
            how = "printed no line such as `cost_usd: 0.12` on stderr, for the budget to count"
            self.remark = self.remark or how

    def _may_have_spent_it(self, status: int | None) -> bool:
        """Whether an agent that reported no cost counts as its whole share."""
        was_killed = status is None or status > _KILLED
        if not isinstance(self._player.host, ShellCommand):
            return was_killed and self._player.host.reports_cost
        # The flag is never passed over, but a setting is, for a command that does not report.
        if self._services.launcher.needs_cost:
            return was_killed or status == 0
        return was_killed and self._services.budget.has_had_a_report

    def _store(
        self, output: AgentOutput, status: int | None, tx: Transaction, now: datetime
    ) -> Dispatch:
        # The hold comes first: once this commits, the next step may be handed out.
        if status is not None and not self._exited_at:  # in an outage this is tried many times
            self._waits_until, self._exited_at = self._learn(tx, output.report, status, now), now
        if self._waits_until:
            return store_wait(self.dispatch.id, output, self._waits_until, tx, now)
        return store_ending(self.dispatch.id, output, tx, now)

    def _learn(
        self, tx: Transaction, report: Report, status: int, now: datetime
    ) -> datetime | None:
        """Tell the holds how it exited. Return until when its dispatch waits, if it does."""
        settled = dispatches.get(tx, self.dispatch.id).settled_by == Source.AGENT
        settled |= report.conclusive and split_verdict_line(self._node, report.message) is not None
        exit = Exit(report, status, settled, self._launched_at)
        hold = self._services.holds.learn(self._host, exit, now)
        return hold.until if hold and self._services.holds.patience.waits_out(report) else None


def _collect(link: RecorderLink) -> AgentOutput:
    try:
        return link.collect()
    except ConnectionError:
        return AgentOutput(
            Report(error="the process that read its output was killed"), datetime.now(UTC)
        )
