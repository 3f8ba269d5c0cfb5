"""One agent, run as a child process from its brief to its exit."""

import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

from os_sdlc.gates.supervision import Watch, environment_for, store_patiently
from os_sdlc.hosts.claude import output as claude
from os_sdlc.hosts.codex import output as codex
from os_sdlc.hosts.output import Report
from os_sdlc.ledger import dispatches, handoffs, implementations
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Dispatch, Source
from os_sdlc.runner.launchers import Launcher, agent_environment
from os_sdlc.system.locks import Lock
from os_sdlc.system.logs import Log
from os_sdlc.system.processes import STDOUT, Command, Group, shell_status
from os_sdlc.text import printable
from os_sdlc.workflow import claims
from os_sdlc.workflow.brief import brief
from os_sdlc.workflow.settling import agent_ended, keep_final_message, node_of
from os_sdlc.workflow.steps import may_still_work

# After it has settled, an agent needs one more reply to end its turn and report its cost.
LINGER_SECONDS = 60

# Each output can be megabytes, so they are read back one at a time.
_reading_output = threading.Lock()


class AgentJob:
    """Claims a locked dispatch. It counts as alive until `held` closes."""

    def __init__(
        self,
        tx: Transaction,
        dispatch: Dispatch,
        launcher: Launcher,
        held: ExitStack,
        now: datetime,
    ) -> None:
        location = tx.location
        implementation = implementations.get(tx, dispatch.implementation_id)
        dispatch = claims.claim(tx, dispatch, [claims.RUNNER], Source.RUNNER, now)
        self._launcher = launcher
        self._node = node_of(tx, dispatch)
        # The agent has OS_SDLC_DB, so its commands need no --db.
        self._brief = brief(tx, dispatch, location=Location(location.address, location.root))
        self._command = Command(
            launcher.argv(self._node, implementation.directory, location),
            implementation.directory,
            agent_environment(environment_for(implementation, dispatch), self._node, location),
        )
        self._log = Path(location.subfolder("logs"), f"dispatch-{dispatch.id}.log")
        self._settled_since: float | None = None
        self._lock = held.enter_context(closing(Lock(location.subfolder("locks"))))
        self.dispatch = dispatch._replace(lock_path=self._lock.path, log_path=str(self._log))
        dispatches.save_if_pending(tx, self.dispatch)

    def run(
        self,
        ledger: Ledger,
        interrupted: Callable[[], bool],
        exhausted: Callable[[str], None],
    ) -> Dispatch:
        """Run the agent, and return the dispatch as it ended."""
        watch = Watch(ledger, self.dispatch, sweeps=False)
        try:
            status, stderr = self._follow(lambda: interrupted() or self._outstays(watch))
        except OSError as error:
            status, stderr = 126, f"can't start it: {error}"
        with _reading_output:
            stdout = self._log.read_bytes().decode(errors="replace") if self._log.exists() else ""
            report = self._report(stdout, stderr, status or 0)
            if report.exhausted:
                exhausted(report.error or "")
            stopped = status is None
            return store_patiently(ledger, lambda tx, now: self._settle(tx, report, stopped, now))

    def _report(self, stdout: str, stderr: str, status: int) -> Report:
        host = self._launcher.host_of(self._node)
        readers = {"claude": claude.report, "codex": codex.report}
        report = readers[host.name](stdout) if host else Report(stdout)
        if status and not report.error:
            last_line = (stderr or report.message).strip().rpartition("\n")[2]
            return report._replace(error=f"exit {status}: {last_line}".rstrip(": "))
        return report

    def _follow(self, should_stop: Callable[[], bool]) -> tuple[int | None, str]:
        # A file, not a pipe: it can't fill up, and the agent sees its end.
        with (
            tempfile.TemporaryFile() as stdin,
            Log(str(self._log)) as out,
            Log(str(self._log.with_suffix(".stderr.log"))) as err,
        ):
            stdin.write(printable(self._brief).encode(errors="replace") + b"\n")
            stdin.seek(0)
            command = self._command._replace(stdin=stdin)
            with Group(command, locks=[self._lock.fd], gently=True) as group:
                returncode = group.follow(
                    lambda stream, data: (out if stream == STDOUT else err).add(data), should_stop
                )
            return returncode and shell_status(returncode), err.tail(1000)

    def _outstays(self, watch: Watch) -> bool:
        if not (watch.ended() and watch.dispatch):
            return False
        self._settled_since = self._settled_since or time.monotonic()
        lingers = time.monotonic() - self._settled_since > LINGER_SECONDS
        return may_still_work(watch.dispatch) or watch.past_deadline or lingers

    def _settle(self, tx: Transaction, report: Report, stopped: bool, now: datetime) -> Dispatch:
        dispatch = dispatches.lock(tx, self.dispatch.id)
        handoffs.set_usage(tx, dispatch.id, report.usage)
        if stopped:  # what it had said so far was not its last word
            keep_final_message(tx, dispatch, report.message, Source.RUNNER, now)
            report = Report(error="its runner was interrupted")
        agent_ended(tx, dispatch, report.message, report.error, Source.RUNNER, now)
        return dispatches.get(tx, dispatch.id)
