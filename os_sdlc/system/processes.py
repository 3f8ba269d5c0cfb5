"""A command in a process group that can't outlive us."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

STDOUT, STDERR = 1, 2
GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.1
_CHUNK = 1 << 16

# The group's leader reads a pipe that only we hold. However we die, the pipe closes.
_LEASH = "trap '' HUP INT QUIT TERM; read _; {warning}kill -KILL 0"
_WARNING = "kill -TERM 0; sleep 1; "


class Command(NamedTuple):
    argv: Sequence[str]
    directory: str
    environment: Mapping[str, str]
    stdin: int | IO[bytes] | None = subprocess.DEVNULL


class Group:
    """Starts the command at once. Leaving the `with` block ends all that is left of it."""

    def __init__(self, command: Command, *, locks: Sequence[int], gently: bool = False) -> None:
        """`locks` stay held until the group is dead. If we die, `gently` sends SIGTERM first."""
        self._leash = subprocess.Popen(
            ["/bin/sh", "-c", _LEASH.format(warning=_WARNING if gently else "")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=locks,
            process_group=0,
        )
        try:
            self._process = subprocess.Popen(
                command.argv,
                cwd=command.directory,
                env=command.environment,
                stdin=command.stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=self._leash.pid,
            )
        except BaseException:
            self._leash.kill()
            self._leash.communicate()
            raise
        self._pipes = selectors.PollSelector()
        for stream, pipe in ((STDOUT, self._process.stdout), (STDERR, self._process.stderr)):
            if pipe:
                self._pipes.register(pipe, selectors.EVENT_READ, stream)

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *exception: object) -> None:
        self.send(signal.SIGKILL)
        self._process.kill()  # it may have left the group
        self._leash.communicate()
        self._process.__exit__(None, None, None)

    def send(self, number: int) -> None:
        if self._leash.returncode is None:  # once reaped, its id may be anyone's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leash.pid, number)

    def follow(
        self, output: Callable[[int, bytes], None], should_stop: Callable[[], bool]
    ) -> int | None:
        """Pass on output until the command exits, and return its status; None if we stopped it."""
        stopped = False
        while self._process.poll() is None and not (stopped := should_stop()):
            self._pass_on(output)
        if stopped:
            # Hosts run their tools in sessions of their own, and end those only if asked nicely.
            self.send(signal.SIGTERM)
            give_up = time.monotonic() + GRACE_SECONDS
            while self._process.poll() is None and time.monotonic() < give_up:
                self._pass_on(output)
        self.send(signal.SIGKILL)
        # Not "until the pipes close": a child that left the group may hold or fill them for ever.
        for _ in range(64):
            if not self._read(output, 0):
                break
        return None if stopped else self._process.returncode

    def _pass_on(self, output: Callable[[int, bytes], None]) -> None:
        if self._pipes.get_map():
            self._read(output, _POLL_SECONDS)
        else:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_SECONDS)

    def _read(self, output: Callable[[int, bytes], None], timeout: float) -> bool:
        ready = self._pipes.select(timeout)
        for key, _ in ready:
            if data := os.read(key.fd, _CHUNK):
                output(key.data, data)
            else:
                self._pipes.unregister(key.fileobj)
        return bool(ready)


def shell_status(returncode: int) -> int:
    """The status as a shell reports it: 128 and the number, for a signal."""
    return returncode if returncode >= 0 else 128 - returncode


@contextmanager
def on_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle`, in place of dying, for each signal that asks a program to end."""
    heeded = [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        heeded.append(signal.SIGHUP)
    previous = {each: signal.signal(each, lambda number, _: handle(number)) for each in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
