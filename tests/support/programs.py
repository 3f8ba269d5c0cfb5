"""Programs that some tests need, and waiting for real processes."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
EXECUTABLE = str(BIN / "os-sdlc")
# `make test GIT=2.34` names a folder that has that git, and git-lfs.
_FOLDERS = (str(BIN), os.environ.get("TEST_GIT_FOLDER"), "/usr/bin:/bin:/usr/sbin:/sbin")
PATH = ":".join(filter(None, _FOLDERS))
# The whole suite's temporary folder. A test's own has too long a path for a socket file.
SUITE_TMP = tempfile.gettempdir()


def missing(what):
    """Skip by name on a person's machine. In CI, nothing may skip."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def require(program):
    return shutil.which(program) or missing(program)


def eventually(condition, timeout=90):
    """Wait for another process to make `condition` true, and return its value."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def pid_in(path):
    """The pid that a process writes to `path` once it has started."""
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def unshare(kind):
    """The start of a command line that gets a namespace of its own: `n` network, `m` mounts."""
    command = [require("unshare"), f"-{kind}" if os.geteuid() == 0 else f"-r{kind}"]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        missing("the permission to make namespaces")
    return command
