"""Recording one agent: logging what it prints, and seeing that this reaches the ledger."""

import math
import os
import pickle
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, TypeVar

from os_sdlc.errors import Problem
from os_sdlc.gates.supervision import patiently, store_once
from os_sdlc.hosts.command import CommandSession
from os_sdlc.hosts.session import Conversation, Report, Session, Stdin
from os_sdlc.ledger.connection import Transaction, connect
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.ledger.location import Location
from os_sdlc.model import Node
from os_sdlc.runner.endings import AgentOutput, store_ending
from os_sdlc.system.locks import Lock
from os_sdlc.system.logs import Log, stderr_log_of
from os_sdlc.system.processes import GRACE_SECONDS, POLL_SECONDS, STDOUT, Output
from os_sdlc.workflow.handoffs.verdict_line import split_verdict_line
from os_sdlc.workflow.sweep.deadlines import verdict_lock

T = TypeVar("T")

# A host that has finished exits at once. After this long it hangs, or its runner is suspended.
EXIT_SECONDS = 5
# Recorders take turns to store. Otherwise 200 agents that end together open 200 connections.
_STORING = threading.Lock()

_LENGTH_BYTES = 8


class Channel:
    """One end of a socket pair. Both ends are ours, so what arrives is trusted."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end

    def send(self, value: object) -> None:
        data = pickle.dumps(value)
        self._end.sendall(len(data).to_bytes(_LENGTH_BYTES) + data)

    def receive(self) -> Any:
        """Raises ConnectionError once the other end is closed, as `send` does."""
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := self._end.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError("the other process has gone")
            data += more
        return data

    def has_news(self, timeout: float, *also: int) -> bool:
        """Whether `receive` would not wait. It returns early if one of `also` can be read."""
        poll = select.poll()
        for fd in (self._end.fileno(), *also):
            poll.register(fd, select.POLLIN)
        return any(fd == self._end.fileno() for fd, _ in poll.poll(timeout * 1000))

    def close(self) -> None:
        self._end.close()


class LedgerCallbacks:
    def __init__(self, location: Location, dispatch_id: int, log: Callable[[bytes], None]) -> None:
        self._location, self._dispatch_id, self._log = location, dispatch_id, log
        self.left_a_gate_running = False

    def log(self, data: bytes) -> None:
        self._log(data)

    def notes(self) -> str:
        from os_sdlc.workflow.hooks import endings

        return self._ask(partial(endings.notes_for_conversation, self._dispatch_id), "")

    def before_the_end(self, last_words: str, after_a_refusal: str) -> str:
        from os_sdlc.workflow.hooks import endings

        ask = partial(
            endings.before_conversation_ends, self._dispatch_id, last_words, after_a_refusal
        )
        prompt, self.left_a_gate_running = self._ask(ask, (after_a_refusal, False))
        return prompt

    def _ask(self, question: Callable[[Transaction, datetime], T], in_an_outage: T) -> T:
        with suppress(Problem, OSError), connect(self._location) as ledger:
            now = ledger.now()
            with ledger.transaction() as tx:
                return question(tx, now)
        return in_an_outage


class RecordingRequest(NamedTuple):
    """What the runner tells the scribe about one agent."""

    location: Location
    dispatch_id: int
    node: Node
    session: Session
    lock_path: str
    log_path: str
    goes_on: bool  # after a wait for a limit, so its logs have begun
    used_before: Usage | None  # by its earlier processes, where the session won't count that


class SessionBegan(NamedTuple):
    """To the runner: the host has named the agent's session."""

    session_id: str


class Signal(Enum):
    SILENT = auto()  # to the runner: the agent has closed its output
    LINGERS = auto()  # to the runner: the conversation is over, and the agent has not exited
    WIND_DOWN = auto()  # from the runner: ask the agent to stop
    REPORT = auto()  # from the runner: the agent is dead; send what it said
    STORED = auto()  # from the runner: that is in the ledger


class Recorder:
    def __init__(
        self, request: RecordingRequest, stdin: Stdin, stdout: int, stderr: int, held: ExitStack
    ) -> None:
        self._request = request
        self._stdin = stdin
        self._session_error: str | None = None
        self._pipes = Output(stdout, stderr)
        self._log = held.enter_context(_open_log(request, request.log_path))
        stderr_log = stderr_log_of(request.log_path)
        self._stderr_log = held.enter_context(_open_log(request, stderr_log))
        self._latest = AgentOutput(Report(), datetime.now(UTC))
        self._printed_at = self._refreshed_at = 0.0
        self._has_verdict = self._stored = False
        self._verdict_lock: Lock | None = None
        held.callback(self._hold_verdict_lock, False)
        self._began = time.monotonic()
        self._finished_at: float | None = None
        self._supervisor = LedgerCallbacks(request.location, request.dispatch_id, self._log.add)
        self._conversation = request.session if isinstance(request.session, Conversation) else None
        self._command = request.session if isinstance(request.session, CommandSession) else None
        if self._conversation:
            self._conversation.supervisor = self._supervisor

    def serve(self, runner: Channel) -> None:
        """Follow the agent until the runner has stored its ending, or has gone."""
        with self._catching_session_errors():
            self._request.session.start(self._stdin)
        try:
            self._follow(runner)
            while runner.receive() == Signal.WIND_DOWN:  # until REPORT
                self._wind_down()
                self._follow(runner)
            runner.send(self._conclude())
            runner.receive()  # STORED
        except ConnectionError:
            self._outlive_the_runner()

    def _follow(self, runner: Channel) -> None:
        while not runner.has_news(POLL_SECONDS, *self._pipes.open):
            if self._pipes.read(self._take, 0) and not self._pipes.open:
                runner.send(Signal.SILENT)
            # Don't ask for a report after every piece: each can take megabytes of copying.
            rested = time.monotonic() - self._refreshed_at > POLL_SECONDS
            if rested and self._printed_at > self._refreshed_at:
                known = self._latest.report.session_id
                self._refresh_report()
                if (session_id := self._latest.report.session_id) and session_id != known:
                    runner.send(SessionBegan(session_id))
            if self._conversation and self._lingers(self._conversation):
                runner.send(Signal.LINGERS)
            if self._is_left_waiting():
                self._stored = True
                with suppress(Problem, OSError):  # the runner will try too
                    self._store(self._latest)

    def _lingers(self, conversation: Conversation) -> bool:
        """True just once. An agent need not exit when its stdin closes."""
        now = time.monotonic()
        if self._finished_at is None:
            with self._catching_session_errors():
                conversation.tick(now - self._began)
            if now - self._refreshed_at > 1:  # a tick may have ended it
                self._refresh_report()
            if self._latest.report.finished or self._session_error:
                self._finished_at = now
        elif now - self._finished_at > EXIT_SECONDS:
            self._finished_at = math.inf
            return True
        return False

    def _wind_down(self) -> None:
        if self._conversation:
            with self._catching_session_errors():
                self._conversation.wind_down()

    def _take(self, stream: int, data: bytes) -> None:
        if stream == STDOUT:
            with self._catching_session_errors():
                self._request.session.feed(data)
            self._printed_at = time.monotonic()
        if stream != STDOUT:
            self._stderr_log.add(data)
            if self._command:
                self._command.feed_stderr(data)
        elif not self._conversation:
            self._log.add(data)

    @contextmanager
    def _catching_session_errors(self) -> Iterator[None]:
        """A plug-in's session may raise. The log goes on, and the agent is told no more."""
        try:
            yield
        except Exception as error:
            self._session_error = self._session_error or f"its host is broken: {error!r}"
            self._stdin.close()

    def _refresh_report(self) -> None:
        self._refreshed_at = time.monotonic()
        before = report = self._latest.report
        with self._catching_session_errors():
            report = self._request.session.report()
            report = report._replace(usage=self._in_all(report.usage))
        report = report._replace(error=self._session_error or report.error)
        if report.finished and self._supervisor.left_a_gate_running:
            error = report.error or "its gate was still running"
            report = report._replace(error=error, conclusive=False)
        same = (report.message, report.conclusive) == (before.message, before.conclusive)
        self._latest = AgentOutput(report, self._latest.at if same else datetime.now(UTC))
        declared = split_verdict_line(self._request.node, report.message)
        self._hold_verdict_lock(report.conclusive and declared is not None)

    def _in_all(self, usage: Usage) -> Usage:
        if not (before := self._request.used_before):
            return usage
        # A command that meets a limit may have spent nothing, and so say nothing.
        if self._command and None in (usage.cost_usd, before.cost_usd):
            return before if usage.cost_usd is None else usage
        return usage.plus(before)

    def _hold_verdict_lock(self, in_hand: bool) -> None:
        """Hold a lock while we have a verdict to store, so that no sweep fails it as overdue."""
        self._has_verdict = in_hand
        if in_hand and not self._verdict_lock:
            with suppress(OSError):
                self._verdict_lock = Lock(*os.path.split(verdict_lock(self._request.lock_path)))
        elif self._verdict_lock and not in_hand:
            self._verdict_lock.close()
            self._verdict_lock = None

    def _is_left_waiting(self) -> bool:
        finished = self._latest.report.finished or not self._pipes.open
        waited = time.monotonic() - self._printed_at
        return self._has_verdict and finished and waited > EXIT_SECONDS and not self._stored

    def _conclude(self) -> AgentOutput:
        self._pipes.drain(self._take)
        if self._conversation:
            with self._catching_session_errors():
                self._conversation.conclude()
        if self._command:
            self._command.feed_stderr(b"\n")  # the last line may lack it
        self._refresh_report()
        self._log.close()
        self._stderr_log.close()
        complaint = self._command.complaint if self._command else None
        return self._latest._replace(stderr_tail=self._stderr_log.tail(1000), complaint=complaint)

    def _outlive_the_runner(self) -> None:
        ended_by_itself = not self._pipes.open
        self._wind_down()
        give_up = time.monotonic() + GRACE_SECONDS + 1  # its group's leader is ending it
        while self._pipes.open and time.monotonic() < give_up:
            self._pipes.read(self._take, POLL_SECONDS)
        output = self._conclude()
        if ended_by_itself:
            output = output._replace(report=output.report._replace(finished=True))
        patiently(partial(self._store, output.cut_short("its runner died")))

    def _store(self, output: AgentOutput) -> None:
        with _STORING, connect(self._request.location) as ledger:
            store_once(ledger, partial(store_ending, self._request.dispatch_id, output))


def _open_log(request: RecordingRequest, path: str) -> Log:
    try:
        request.location.subfolder("logs")
        return Log(path, append=request.goes_on, hiding=request.location.values_to_hide())
    except OSError:  # nothing depends on a log
        return Log(os.devnull)
