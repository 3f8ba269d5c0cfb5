"""Running a program that can be stopped. It stays in our process group, to use the terminal."""

import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

from os_sdlc.system.descendants import Descendants
from os_sdlc.system.processes import GRACE_SECONDS

_POLL_SECONDS = 0.02


def run_until(
    should_stop: Callable[[], bool], argv: Sequence[str], stdin: bytes, options: Mapping[str, Any]
) -> "subprocess.CompletedProcess[bytes]":
    """As `subprocess.run` with `options`. Its stderr is part of its stdout."""
    # Files, not pipes, which a process that it left behind could keep open for ever.
    with TemporaryFile() as given, TemporaryFile() as printed:
        given.write(stdin)
        given.seek(0)
        with subprocess.Popen(
            argv, stdin=given, stdout=printed, stderr=printed, **options
        ) as child:
            while child.poll() is None and not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
            if child.returncode is None:
                _end(child)
        printed.seek(0)
        return subprocess.CompletedProcess(argv, child.returncode, printed.read(), b"")


def _end(child: "subprocess.Popen[bytes]") -> None:
    """End it, and all that it started."""
    family = Descendants(leader=-1, signs=())
    family.known.add(child.pid)
    family.send(signal.SIGTERM)  # so that it can tidy up
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    family.kill()
