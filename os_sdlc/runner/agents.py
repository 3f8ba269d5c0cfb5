"""One agent, run as a child process from its brief to its exit."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial

from os_sdlc.gates.supervision import Watch, environment_for, store_patiently
from os_sdlc.hosts.claude.output import ClaudeReader
from os_sdlc.hosts.codex.output import CodexReader
from os_sdlc.hosts.output import PlainReader, Reader, Report
from os_sdlc.ledger import dispatches, implementations
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Source
from os_sdlc.runner.endings import Heard, store_ending
from os_sdlc.runner.launchers import Launcher, agent_environment
from os_sdlc.runner.listening import Assignment
from os_sdlc.runner.scribe import Hearing, Scribe
from os_sdlc.system.locks import Lock
from os_sdlc.system.processes import Command, Group, shell_status
from os_sdlc.text import printable
from os_sdlc.workflow import claims
from os_sdlc.workflow.brief import brief
from os_sdlc.workflow.settling import fail_unstarted, node_of
from os_sdlc.workflow.steps import may_still_work
from os_sdlc.worktrees.checking import trouble_with_place

# After it has settled, an agent needs one more reply to end its turn and report its cost.
LINGER_SECONDS = 60

_READERS: dict[str, Callable[[], Reader]] = {"claude": ClaudeReader, "codex": CodexReader}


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
        host = launcher.host_of(node)
        # The agent has OS_SDLC_DB, so its commands need no --db.
        text = brief(tx, dispatch, location=location.inherited())
        self._command = Command(
            launcher.argv(node, implementation.directory, location),
            implementation.directory,
            agent_environment(environment_for(implementation, dispatch), node, location),
        )
        self._scribe = scribe
        self._trouble = trouble_with_place(implementation, location)
        self._settled_since: float | None = None
        self._lock = held.enter_context(closing(Lock(location.subfolder("locks"))))
        log_path = os.path.join(location.path_of("logs"), f"dispatch-{dispatch.id}.log")
        self._assignment = Assignment(
            location,
            dispatch.id,
            node,
            printable(text).encode(errors="replace") + b"\n",
            _READERS[host.name]() if host else PlainReader(),
            self._lock.path,
            log_path,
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
        with closing(Hearing(self._scribe, self._assignment, self._lock.fds)) as hearing:
            heard = self._follow(hearing, interrupted, watch)
            if heard.report.exhausted:
                exhausted(heard.report.error or "")
            store = partial(store_ending, self.dispatch.id, heard)
            ended = store_patiently(ledger, store, keep_trying)
            hearing.stored()
        return ended

    def _follow(self, hearing: Hearing, interrupted: Callable[[], bool], watch: Watch) -> Heard:
        command = self._command._replace(stdin=hearing.stdin)
        try:
            with hearing.lent:
                group = Group(command, locks=self._lock.fds, gently=True, pipes=hearing.pipes)
        except OSError as error:
            return _collect(hearing)._replace(complaint=f"can't start it: {error}").exited(126)
        with group:
            returncode = group.wait(hearing.attend, lambda: interrupted() or self._outstays(watch))
        heard = _collect(hearing)
        if returncode is not None:
            return heard.exited(shell_status(returncode))
        return heard if watch.past_deadline else heard.cut_short("its runner was interrupted")

    def _outstays(self, watch: Watch) -> bool:
        if not (watch.ended() and watch.dispatch):
            return watch.past_deadline  # still open, so the reaper has left it for its verdict
        self._settled_since = self._settled_since or time.monotonic()
        lingers = time.monotonic() - self._settled_since > LINGER_SECONDS
        hangs = watch.dispatch.settled_by == Source.RUNNER  # the scribe gave up on its exit
        return may_still_work(watch.dispatch) or watch.past_deadline or lingers or hangs


def _collect(hearing: Hearing) -> Heard:
    try:
        return hearing.collect()
    except ConnectionError:
        return Heard(Report(error="the process that read its output was killed"), datetime.now(UTC))
