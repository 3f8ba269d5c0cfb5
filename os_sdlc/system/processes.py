"""Running a command so that it can be stopped, and so that nothing it starts can outlive us."""

import errno
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from os_sdlc.system import descendants
from os_sdlc.system.descendants import MARKS_VARIABLE, Descendants, census
from os_sdlc.system.postgres_login import without_password

STDOUT, STDERR = 1, 2
GRACE_SECONDS = 2.0
POLL_SECONDS = 0.1
_CHUNK = 1 << 16

# The group's leader reads a pipe that only we hold. However we die, the pipe closes, and the leader
# ends the rest. It is a shell until then, since Python would take as long to start as a whole step.
_LEASH = """trap '' HUP INT QUIT TERM; read _; "$@"; kill -KILL 0"""
_END_ORPHANS = (sys.executable, "-I", "-S", descendants.__file__)

# The machine is short of files, processes or memory, which is not the command's fault.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM)
_SHORTAGE_SECONDS = 60


_CHILD_POLL_SECONDS = 0.02
_EXIT_POLL_SECONDS = 0.001


class Command(NamedTuple):
    argv: Sequence[str]
    directory: str
    environment: Mapping[str, str]
    stdin: int | IO[bytes] | None = subprocess.DEVNULL


class Output:
    """The reading ends of a command's stdout and stderr."""

    def __init__(self, stdout: int, stderr: int) -> None:
        self._pipes = selectors.PollSelector()
        self._pipes.register(stdout, selectors.EVENT_READ, STDOUT)
        self._pipes.register(stderr, selectors.EVENT_READ, STDERR)

    @property
    def open(self) -> list[int]:
        """The pipes that may still bring something."""
        return [key.fd for key in self._pipes.get_map().values()]

    def read(self, take: Callable[[int, bytes], None], timeout: float) -> bool:
        """Pass on what comes within `timeout`. Return whether anything happened."""
        ready = self._pipes.select(timeout)
        for key, _ in ready:
            if data := os.read(key.fd, _CHUNK):
                take(key.data, data)
            else:
                self._pipes.unregister(key.fd)
        return bool(ready)

    def drain(self, take: Callable[[int, bytes], None]) -> None:
        # Not "until the pipes close": a child that is out of reach may hold or fill them for ever.
        for _ in range(64):
            if not self.read(take, 0):
                break


class Group:
    """Starts the command at once. Leaving the `with` block ends all that is left of it."""

    def __init__(
        self,
        command: Command,
        *,
        locks: Sequence[int],
        gently: bool = False,
        pipes: Sequence[int] = (),
    ) -> None:
        """`locks` stay held until the group is dead. If we die, `gently` sends SIGTERM first.

        `pipes` take its stdout and stderr, if someone else reads those: then `wait`, not `follow`.
        """
        give_up = time.monotonic() + _SHORTAGE_SECONDS
        while True:
            try:
                self._start(command, locks, GRACE_SECONDS if gently else 0, pipes)
                return
            except OSError as error:
                if error.errno not in _SHORTAGES or time.monotonic() > give_up:
                    raise
            time.sleep(POLL_SECONDS)

    def _start(
        self, command: Command, locks: Sequence[int], grace: float, pipes: Sequence[int]
    ) -> None:
        with ExitStack() as kept, ExitStack() as lent:
            if not pipes:
                out, err = pipe(kept, lent), pipe(kept, lent)
                self._output, pipes = Output(out[0], err[0]), (out[1], err[1])
            mark, older = os.urandom(8).hex(), census()
            signs = [mark, *(f"pipe:[{os.fstat(each).st_ino}]" for each in pipes)]
            environment = without_password(command.environment)
            self._leash = subprocess.Popen(
                ["/bin/sh", "-c", _LEASH, "leash", *_END_ORPHANS, str(grace), *signs],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                pass_fds=locks,
                process_group=0,
            )
            kept.enter_context(self._leash)
            kept.callback(os.killpg, self._leash.pid, signal.SIGKILL)
            marks = f"{command.environment.get(MARKS_VARIABLE, '')} {mark}".lstrip()
            self._process = subprocess.Popen(
                command.argv,
                cwd=command.directory,
                env={**environment, MARKS_VARIABLE: marks},
                stdin=command.stdin,
                stdout=pipes[0],
                stderr=pipes[1],
                process_group=self._leash.pid,
            )
            self._descendants = Descendants(self._leash.pid, signs, older)
            self._descendants.known.add(self._process.pid)
            self._kept = kept.pop_all()
        self._dead = False

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(ProcessLookupError, PermissionError), self._kept:
            self._kill()

    def send(self, number: int) -> None:
        if not self._dead:  # by then its ids may be anyone's
            self._descendants.send(number)

    def follow(
        self, output: Callable[[int, bytes], None], should_stop: Callable[[], bool]
    ) -> int | None:
        """Pass on output until the command exits, and return its status; None if we stopped it."""

        def pass_on() -> bool:
            if self._output.open:
                self._output.read(output, POLL_SECONDS)
            return bool(self._output.open)

        returncode = self.wait(pass_on, should_stop)
        self._output.drain(output)
        return returncode

    def wait(
        self,
        attend: Callable[[], bool],
        should_stop: Callable[[], bool],
        ask_to_stop: Callable[[], None] | None = None,
    ) -> int | None:
        """As `follow`. `attend` waits a moment for output, and says whether more may come."""
        stopped = False
        while self._process.poll() is None and not (stopped := should_stop()):
            self._pause(attend)
        # First so that it can tidy up, and say its last words.
        terminate: Callable[[], None] = partial(self.send, signal.SIGTERM)
        for ask in filter(None, (ask_to_stop, terminate)) if stopped else ():
            ask()
            give_up = time.monotonic() + GRACE_SECONDS
            while self._process.poll() is None and time.monotonic() < give_up:
                self._pause(attend)
        self._kill()
        return None if stopped else self._process.returncode

    def _pause(self, attend: Callable[[], bool]) -> None:
        if not attend():
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(POLL_SECONDS)

    def _kill(self) -> None:
        if self._dead:
            return
        if self._process.returncode is not None:
            self._descendants.known.discard(self._process.pid)
        with suppress(OSError):  # if we can't look for them, the group still dies with its leader
            self._descendants.kill()
        self._dead = True
        self._process.kill()
        self._process.wait()


def pipe(reading: ExitStack, writing: ExitStack) -> tuple[int, int]:
    """A new pipe, each of whose ends is closed with its stack."""
    ends = os.pipe()
    reading.callback(os.close, ends[0])
    writing.callback(os.close, ends[1])
    return ends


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


def run_until(
    should_stop: Callable[[], bool], argv: Sequence[str], stdin: bytes, options: Mapping[str, Any]
) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run` with `options`. Its stderr is part of its stdout."""
    # Files, not pipes, which a process that it left behind could keep open for ever.
    with TemporaryFile() as given, TemporaryFile() as printed:
        given.write(stdin)
        given.seek(0)
        with subprocess.Popen(
            argv, stdin=given, stdout=printed, stderr=printed, **options
        ) as child:
            while child.poll() is None and not should_stop():
                _await_exit(child, _CHILD_POLL_SECONDS)
            if child.returncode is None:
                _end(child)
        printed.seek(0)
        return subprocess.CompletedProcess(argv, child.returncode, printed.read(), b"")


def _await_exit(child: subprocess.Popen[bytes], seconds: float) -> None:
    """`Popen.wait` doubles its pauses, and so can take twice as long as a quick command does."""
    give_up = time.monotonic() + seconds
    while child.poll() is None and time.monotonic() < give_up:
        time.sleep(_EXIT_POLL_SECONDS)


def _end(child: subprocess.Popen[bytes]) -> None:
    """End it, and all that it started."""
    family = Descendants(leader=-1, signs=())
    family.known.add(child.pid)
    family.send(signal.SIGTERM)  # so that it can tidy up
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    family.kill()


def start_detached(script: str, environment: Mapping[str, str], stdin: bytes, log: str) -> None:
    """With files for its streams and a session of its own, it can't block us or our caller."""
    with TemporaryFile(dir=os.path.dirname(log)) as given, open(log, "ab") as printed:
        given.write(stdin)
        given.seek(0)
        subprocess.Popen(
            script,
            shell=True,
            env=without_password(environment),
            stdin=given,
            stdout=printed,
            stderr=printed,
            start_new_session=True,
        )
