"""The scribe: a second process of each run, which reads what the agents print.

The runner can be suspended or killed at any moment. An agent must not block on a full pipe then,
and what it has said must not go with the runner's memory. The scribe ends when its runner has, and
it has stored what was left.
"""

import gc
import os
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue

from os_sdlc.errors import Problem
from os_sdlc.runner.channel import Channel
from os_sdlc.runner.endings import AgentOutput
from os_sdlc.runner.output_recorder import Recorder, RecordingRequest, SessionBegan, Signal
from os_sdlc.runner.process import allow_open_files
from os_sdlc.system.processes import POLL_SECONDS, on_signals, pipe

_MOST_DESCRIPTORS = 8
_MOST_UNREAD = 10_000


class OutputProcess:
    """Make it before any thread or database connection: it forks, which costs no imports."""

    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._turn = threading.Lock()
        self.has_work_left = False  # whether it was left something that the runner could not store
        self._pid = os.fork()
        if not self._pid:
            try:
                with on_signals(lambda _: None):  # a `pkill` for the runner hits us too
                    _serve(theirs)
            finally:
                os._exit(0)
        theirs.close()

    def require_alive(self) -> None:
        if Channel(self._requests).has_news(0):  # it never writes here, so it has closed
            message = "the runner's second process, which reads what agents print, was killed"
            raise Problem("system_error", message, "run this again")

    def hand_over(self, descriptors: Sequence[int]) -> None:
        with self._turn:
            socket.send_fds(self._requests, [b"."], descriptors)

    def close(self) -> None:
        self._requests.close()
        if not self.has_work_left:
            os.waitpid(self._pid, 0)


class RecorderLink:
    """The runner's link to one agent's recorder. Until `stored`, the scribe will store the end."""

    def __init__(
        self, scribe: OutputProcess, request: RecordingRequest, locks: Sequence[int]
    ) -> None:
        self._scribe = scribe
        self._silent = self._stored = self.lingers = False
        self.session_id: str | None = None
        with ExitStack() as sent, ExitStack() as kept:
            # The ends of the pipes that the agent gets. Close them once it has started.
            self.agents_ends = kept.enter_context(ExitStack())
            ours, theirs = socket.socketpair()
            sent.enter_context(theirs)
            self._channel = kept.enter_context(closing(Channel(ours)))
            self.stdin, to_agent = pipe(self.agents_ends, sent)
            out, err = pipe(sent, self.agents_ends), pipe(sent, self.agents_ends)
            self.pipes = (out[1], err[1])
            scribe.hand_over([theirs.fileno(), to_agent, out[0], err[0], *locks])
            self._channel.send(request)
            self._kept = kept.pop_all()

    def wait_for_output(self) -> bool:
        """Wait a moment for the agent's output to end. Return whether it goes on."""
        if self._channel.has_news(0 if self._silent else POLL_SECONDS):
            try:
                news = self._channel.receive()
            except ConnectionError:
                news = Signal.SILENT
            self._silent |= news == Signal.SILENT
            self.lingers |= news == Signal.LINGERS
            if isinstance(news, SessionBegan):
                self.session_id = news.session_id
        return not self._silent

    def wind_down(self) -> None:
        with suppress(ConnectionError):
            self._channel.send(Signal.WIND_DOWN)

    def collect(self) -> AgentOutput:
        self._channel.send(Signal.REPORT)
        while not isinstance(output := self._channel.receive(), AgentOutput):
            pass
        return output

    def stored(self) -> None:
        self._stored = True
        with suppress(ConnectionError):
            self._channel.send(Signal.STORED)

    def close(self) -> None:
        self._scribe.has_work_left |= not self._stored
        self._kept.close()


def _serve(requests: socket.socket) -> None:
    _detach(keeping=requests.fileno())
    recorders: list[threading.Thread] = []
    while descriptors := socket.recv_fds(requests, 1, _MOST_DESCRIPTORS)[1]:
        recorders = [each for each in recorders if each.is_alive()]
        recorders.append(threading.Thread(target=_record, args=descriptors))
        recorders[-1].start()
    for each in recorders:
        each.join()


def _detach(keeping: int) -> None:
    """Get out of reach of what the runner's terminal sends, and hold nothing of the runner's."""
    os.setsid()
    gc.freeze()  # or collecting one of the runner's files would close a descriptor that is now ours
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(nowhere, standard)
    for fd in map(int, os.listdir("/dev/fd")):
        if fd > 2 and fd != keeping:
            with suppress(OSError):
                os.close(fd)
    allow_open_files()


def _record(end: int, stdin: int, stdout: int, stderr: int, *locks: int) -> None:
    with ExitStack() as held:
        for fd in (stdout, stderr, *locks):
            held.callback(os.close, fd)
        channel = held.enter_context(closing(Channel(socket.socket(fileno=end))))
        request: RecordingRequest = channel.receive()
        writer = held.enter_context(closing(_Writer(stdin)))
        Recorder(request, writer, stdout, stderr, held).serve(channel)


class _Writer:
    """An agent's stdin. A thread writes it, so a full pipe does not stop us from reading."""

    def __init__(self, fd: int) -> None:
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        threading.Thread(target=self._drain, args=(fd,), daemon=True).start()

    def write(self, data: bytes) -> None:
        if self._queue.qsize() < _MOST_UNREAD:  # an agent may ask without end, and never read
            self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)

    def _drain(self, fd: int) -> None:
        with suppress(BrokenPipeError), open(fd, "wb") as file:  # an agent need not read it
            while (data := self._queue.get()) is not None:
                file.write(data)
                file.flush()
