"""The scribe: a second process of each run, which reads what the agents print.

The runner can be suspended or killed at any moment. An agent must not block on a full pipe then,
and what it has said must not go with the runner's memory. The scribe ends when its runner has, and
it has stored what was left.
"""

import gc
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from queue import SimpleQueue
from typing import NoReturn

from os_sdlc.errors import Problem
from os_sdlc.runner.endings import AgentOutput
from os_sdlc.runner.output_recorder import Channel, Recorder, RecordingRequest, SessionBegan, Signal
from os_sdlc.runner.process import allow_open_files
from os_sdlc.system.own_code import keeping_own_code
from os_sdlc.system.processes import POLL_SECONDS, on_signals, pipe

_MOST_DESCRIPTORS = 8
_MOST_UNREAD = 10_000
_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP)


class OutputProcess:
    """Make it before any thread or database connection: then it can fork, and needs no imports."""

    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._turn = threading.Lock()
        self.has_work_left = False  # whether it was left something that the runner could not store
        with theirs:
            self._pid = _fork(theirs) if _can_fork() else _spawn(theirs)

    def require_alive(self) -> None:
        with suppress(BlockingIOError), _killed_if_gone():
            if not self._requests.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                raise ConnectionResetError

    def hand_over(self, descriptors: Sequence[int]) -> None:
        """Return once it has them: macOS can lose a descriptor that is closed on its way."""
        with self._turn, _killed_if_gone():
            socket.send_fds(self._requests, [b"."], descriptors)
            if not self._requests.recv(1):
                raise ConnectionResetError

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


@contextmanager
def _killed_if_gone() -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        message = "the runner's second process, which reads what agents print, was killed"
        raise Problem("system_error", message, "run this again") from None


def _can_fork() -> bool:
    """A fork keeps the locks that other threads hold, and on macOS it breaks system libraries."""
    with suppress(OSError):
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    return False


def _fork(requests: socket.socket) -> int:
    if not (pid := os.fork()):
        _live(requests)
    return pid


def _spawn(requests: socket.socket) -> int:
    """It gets our import path, which a host's plug-in may need."""
    program = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as it; it.main()"
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-c", program, *map(str, sys.path)],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, requests.fileno(), 0)],
        setsigmask=_FROM_THE_TERMINAL,
    )


def main() -> None:
    """Where a scribe that was spawned begins."""
    with keeping_own_code():
        _live(socket.socket(fileno=os.dup(0)))


def _live(requests: socket.socket) -> NoReturn:
    try:
        with on_signals(lambda _: None):  # a `pkill` for the runner hits us too
            _detach(keeping=requests.fileno())
            _serve(requests)
    finally:
        os._exit(0)


def _serve(requests: socket.socket) -> None:
    recorders: list[threading.Thread] = []
    with suppress(ConnectionError):  # the runner was killed in the middle of a hand-over
        while descriptors := socket.recv_fds(requests, 1, _MOST_DESCRIPTORS)[1]:
            recorders = [each for each in recorders if each.is_alive()]
            recorders.append(threading.Thread(target=_record, args=descriptors))
            recorders[-1].start()
            requests.sendall(b".")
    for each in recorders:
        each.join()


def _detach(keeping: int) -> None:
    """Get out of reach of what the runner's terminal sends, and hold nothing of the runner's."""
    os.setsid()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FROM_THE_TERMINAL)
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
