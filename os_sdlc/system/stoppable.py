"""Running a program that can be stopped. It stays in our process group, to use the terminal."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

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
            while child.poll() is None:
                if should_stop():
                    child.terminate()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
        printed.seek(0)
        return subprocess.CompletedProcess(argv, child.returncode, printed.read(), b"")
