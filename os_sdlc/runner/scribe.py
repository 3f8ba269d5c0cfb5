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

from os_sdlc.errors import Problem
from os_sdlc.runner.endings import Heard
from os_sdlc.runner.listening import Assignment, Listener, Signal
from os_sdlc.runner.room import allow_open_files
from os_sdlc.system.channels import Channel
from os_sdlc.system.processes import POLL_SECONDS, on_signals, pipe

_MOST_DESCRIPTORS = 8


class Scribe:
    """Make it before any thread or database connection: it forks, which costs no imports."""

    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._turn = threading.Lock()
        self.owed = False  # whether it was left something that the runner could not store
        self._pid = os.fork()
        if not self._pid:
            try:
                with on_signals(lambda _: None):  # a `pkill` for the runner hits us too
                    _serve(theirs)
            finally:
                os._exit(0)
        theirs.close()

    def require_alive(self) -> None:
        if Channel(self._requests).has_news(0):  # it says nothing here, so that is its end
            message = "the runner's second process, which reads what agents print, was killed"
            raise Problem("system_error", message, "run this again")

    def assign(self, descriptors: Sequence[int]) -> None:
        with self._turn:
            socket.send_fds(self._requests, [b"."], descriptors)

    def close(self) -> None:
        self._requests.close()
        if not self.owed:
            os.waitpid(self._pid, 0)


class Hearing:
    """The runner's side of one agent's output. Unless it says `stored`, the scribe stores it."""

    def __init__(self, scribe: Scribe, assignment: Assignment, locks: Sequence[int]) -> None:
        self._scribe = scribe
        self._silent = self._stored = False
        with ExitStack() as sent, ExitStack() as kept:
            self.lent = kept.enter_context(ExitStack())  # close it once the agent has its pipes
            ours, theirs = socket.socketpair()
            sent.enter_context(theirs)
            self._channel = kept.enter_context(closing(Channel(ours)))
            self.stdin, brief = pipe(self.lent, sent)
            out, err = pipe(sent, self.lent), pipe(sent, self.lent)
            self.pipes = (out[1], err[1])
            scribe.assign([theirs.fileno(), brief, out[0], err[0], *locks])
            self._channel.send(assignment)
            self._kept = kept.pop_all()

    def attend(self) -> bool:
        """Wait a moment for the agent's output to end. Return whether it goes on."""
        self._silent = self._silent or self._channel.has_news(POLL_SECONDS)
        return not self._silent

    def collect(self) -> Heard:
        self._channel.send(Signal.REPORT)
        while not isinstance(heard := self._channel.receive(), Heard):
            pass
        return heard

    def stored(self) -> None:
        self._stored = True
        with suppress(ConnectionError):
            self._channel.send(Signal.STORED)

    def close(self) -> None:
        self._scribe.owed |= not self._stored
        self._kept.close()


def _serve(requests: socket.socket) -> None:
    _detach(keeping=requests.fileno())
    listeners: list[threading.Thread] = []
    while descriptors := socket.recv_fds(requests, 1, _MOST_DESCRIPTORS)[1]:
        listeners = [each for each in listeners if each.is_alive()]
        listeners.append(threading.Thread(target=_listen, args=descriptors))
        listeners[-1].start()
    for each in listeners:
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


def _listen(end: int, brief: int, stdout: int, stderr: int, *locks: int) -> None:
    with ExitStack() as held:
        for fd in (stdout, stderr, *locks):
            held.callback(os.close, fd)
        channel = held.enter_context(closing(Channel(socket.socket(fileno=end))))
        assignment: Assignment = channel.receive()
        threading.Thread(target=_feed, args=(brief, assignment.brief), daemon=True).start()
        Listener(assignment, stdout, stderr, held).serve(channel)


def _feed(stdin: int, brief: bytes) -> None:
    with suppress(BrokenPipeError), open(stdin, "wb") as file:  # an agent need not read it
        file.write(brief)
