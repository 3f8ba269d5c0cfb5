"""The scribe's work on one agent: log its output, read it, and see that it reaches the ledger."""

import os
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.gates.supervision import store_patiently
from os_sdlc.hosts.output import Reader, Report
from os_sdlc.ledger.connection import connect
from os_sdlc.ledger.location import Location
from os_sdlc.model import Node
from os_sdlc.runner.endings import Heard, store_ending
from os_sdlc.system.channels import Channel
from os_sdlc.system.locks import Lock
from os_sdlc.system.logs import Log
from os_sdlc.system.processes import GRACE_SECONDS, POLL_SECONDS, STDOUT, Output
from os_sdlc.workflow.reaper import verdict_lock
from os_sdlc.workflow.routing import split_verdict_line

# A host that has finished exits at once. After this long it hangs, or its runner is suspended.
EXIT_SECONDS = 5


class Assignment(NamedTuple):
    location: Location
    dispatch_id: int
    node: Node
    brief: bytes
    reader: Reader
    lock_path: str
    log_path: str


class Signal(Enum):
    SILENT = auto()  # to the runner: the agent has closed its output
    REPORT = auto()  # from the runner: the agent is dead; send what it said
    STORED = auto()  # from the runner: that is in the ledger


class Listener:
    def __init__(self, assignment: Assignment, stdout: int, stderr: int, held: ExitStack) -> None:
        self._assignment = assignment
        self._output = Output(stdout, stderr)
        self._log = held.enter_context(_open_log(assignment, assignment.log_path))
        stderr_log = f"{assignment.log_path.removesuffix('.log')}.stderr.log"
        self._stderr_log = held.enter_context(_open_log(assignment, stderr_log))
        self._heard = Heard(Report(), datetime.now(UTC))
        self._printed_at = self._reviewed_at = 0.0
        self._has_verdict = self._stored = False
        self._verdict_lock: Lock | None = None
        held.callback(self._show_verdict, False)

    def serve(self, runner: Channel) -> None:
        """Follow the agent until the runner has stored its ending, or has gone."""
        try:
            self._follow(runner)
            runner.receive()  # REPORT
            runner.send(self._conclude())
            runner.receive()  # STORED
        except ConnectionError:
            self._outlive_the_runner()

    def _follow(self, runner: Channel) -> None:
        while not runner.has_news(POLL_SECONDS, *self._output.open):
            if self._output.read(self._take, 0) and not self._output.open:
                runner.send(Signal.SILENT)
            # Not after every piece: a report can take megabytes of copying.
            rested = time.monotonic() - self._reviewed_at > POLL_SECONDS
            if rested and self._printed_at > self._reviewed_at:
                self._review()
            if self._is_left_waiting():
                self._stored = True
                with suppress(Problem, OSError):  # the runner will try too
                    self._store(self._heard)

    def _take(self, stream: int, data: bytes) -> None:
        if stream == STDOUT:
            self._assignment.reader.feed(data)
            self._printed_at = time.monotonic()
        (self._log if stream == STDOUT else self._stderr_log).add(data)

    def _review(self) -> None:
        self._reviewed_at = time.monotonic()
        before, report = self._heard.report, self._assignment.reader.report()
        same = (report.message, report.conclusive) == (before.message, before.conclusive)
        self._heard = Heard(report, self._heard.at if same else datetime.now(UTC))
        declared = split_verdict_line(self._assignment.node, report.message)
        self._show_verdict(report.conclusive and declared is not None)

    def _show_verdict(self, in_hand: bool) -> None:
        """While we hold this lock, whoever sweeps leaves the deadline to us."""
        self._has_verdict = in_hand
        if in_hand and not self._verdict_lock:
            with suppress(OSError):
                self._verdict_lock = Lock(*os.path.split(verdict_lock(self._assignment.lock_path)))
        elif self._verdict_lock and not in_hand:
            self._verdict_lock.close()
            self._verdict_lock = None

    def _is_left_waiting(self) -> bool:
        finished = self._heard.report.finished or not self._output.open
        waited = time.monotonic() - self._printed_at
        return self._has_verdict and finished and waited > EXIT_SECONDS and not self._stored

    def _conclude(self) -> Heard:
        self._output.drain(self._take)
        self._review()
        self._log.close()
        self._stderr_log.close()
        return self._heard._replace(complaint=self._stderr_log.tail(1000))

    def _outlive_the_runner(self) -> None:
        ended_by_itself = not self._output.open
        give_up = time.monotonic() + GRACE_SECONDS + 1  # its group's leader is ending it
        while self._output.open and time.monotonic() < give_up:
            self._output.read(self._take, POLL_SECONDS)
        heard = self._conclude()
        if ended_by_itself:
            heard = heard._replace(report=heard.report._replace(finished=True))
        self._store(heard.cut_short("its runner died"))

    def _store(self, heard: Heard) -> None:
        with connect(self._assignment.location) as ledger:
            store_patiently(ledger, partial(store_ending, self._assignment.dispatch_id, heard))


def _open_log(assignment: Assignment, path: str) -> Log:
    try:
        assignment.location.subfolder("logs")
        return Log(path)
    except OSError:  # nothing depends on a log
        return Log(os.devnull)
