"""One agent, run as a child process from its brief to its exit."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial

from os_sdlc.gates.supervision import Watch, environment_for, store_patiently
from os_sdlc.hosts.session import Report
from os_sdlc.ledger import dispatches, implementations
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Source
from os_sdlc.runner.endings import AgentOutput, store_ending
from os_sdlc.runner.launchers import Launcher
from os_sdlc.runner.recorder import RecordingRequest
from os_sdlc.runner.scribe import RecorderLink, Scribe
from os_sdlc.system.locks import Lock
from os_sdlc.system.processes import Group, shell_status
from os_sdlc.text import printable
from os_sdlc.workflow import claims
from os_sdlc.workflow.brief import brief
from os_sdlc.workflow.settling import fail_unstarted, node_of
from os_sdlc.workflow.steps import may_still_work
from os_sdlc.worktrees.checking import trouble_with_place

# After it has settled, an agent needs one more reply to end its turn and report its cost.
LINGER_SECONDS = 60


class AgentJob:
    """Claims a locked dispatch. It counts as alive until `held` closes."""

    def __init__(
        self,
        tx: Transaction,
        dispatch: Dispatch,
        launcher: Launcher,
        scribe: Scribe,
        held: ExitStack,
        now: datetime,
    ) -> None:
        scribe.require_alive()
        location = tx.location
        implementation = implementations.get(tx, dispatch.implementation_id)
        dispatch = claims.claim(tx, dispatch, [claims.RUNNER], Source.RUNNER, now)
        node = node_of(tx, dispatch)
        # The agent has OS_SDLC_DB, so its commands need no --db.
        text = printable(brief(tx, dispatch, location=location.inherited()))
        variables = environment_for(implementation, dispatch)
        self._command, session = launcher.prepare(
            node, implementation.directory, location, text, variables
        )
        self._scribe = scribe
        self._trouble = trouble_with_place(implementation, location)
        self._settled_since: float | None = None
        self._lock = held.enter_context(closing(Lock(location.subfolder("locks"))))
        log_path = os.path.join(location.path_of("logs"), f"dispatch-{dispatch.id}.log")
        self._request = RecordingRequest(
            location, dispatch.id, node, session, self._lock.path, log_path
        )
        self.dispatch = dispatch._replace(lock_path=self._lock.path, log_path=log_path)
        dispatches.save_if_pending(tx, self.dispatch)

    def run(
        self,
        ledger: Ledger,
        interrupted: Callable[[], bool],
        exhausted: Callable[[str], None],
        keep_trying: Callable[[Exception], bool],
    ) -> Dispatch:
        """Run the agent, and return the dispatch as it ended."""
        if self._trouble:
            return store_patiently(ledger, partial(fail_unstarted, self.dispatch.id, self._trouble))
        watch = Watch(ledger, self.dispatch, sweeps=False)
        with closing(RecorderLink(self._scribe, self._request, self._lock.fds)) as link:
            output = self._follow(link, interrupted, watch)
            if output.report.exhausted:
                exhausted(output.report.error or "")
            store = partial(store_ending, self.dispatch.id, output)
            ended = store_patiently(ledger, store, keep_trying)
            link.stored()
        return ended

    def _follow(
        self, link: RecorderLink, interrupted: Callable[[], bool], watch: Watch
    ) -> AgentOutput:
        command = self._command._replace(stdin=link.stdin)
        try:
            with link.agents_ends:
                group = Group(command, locks=self._lock.fds, gently=True, pipes=link.pipes)
        except OSError as error:
            return _collect(link)._replace(stderr_tail=f"can't start it: {error}").exited(126)
        with group:
            returncode = group.wait(
                link.wait_for_output, lambda: interrupted() or self._must_be_ended(watch)
            )
        output = _collect(link)
        if returncode is not None:
            return output.exited(shell_status(returncode))
        return output if watch.past_deadline else output.cut_short("its runner was interrupted")

    def _must_be_ended(self, watch: Watch) -> bool:
        if not (watch.ended() and watch.dispatch):
            return watch.past_deadline  # the reaper waits for a verdict that the scribe holds
        self._settled_since = self._settled_since or time.monotonic()
        lingers = time.monotonic() - self._settled_since > LINGER_SECONDS
        hangs = watch.dispatch.settled_by == Source.RUNNER  # it gave a verdict, but never exited
        return may_still_work(watch.dispatch) or watch.past_deadline or lingers or hangs


def _collect(link: RecorderLink) -> AgentOutput:
    try:
        return link.collect()
    except ConnectionError:
        return AgentOutput(
            Report(error="the process that read its output was killed"), datetime.now(UTC)
        )
