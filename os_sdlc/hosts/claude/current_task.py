"""Which of Claude Code's shell tasks this process runs in."""

import os
import re
import subprocess
import sys

_LSOF_SECONDS = 10  # it can hang on a network disk that has gone


def task_id() -> str | None:
    """It is in no variable, but the task's shell leads our session and writes `tasks/ID.output`."""
    found = re.search(r"/tasks/([\w-]+)\.output$", _stdout_of(os.getsid(0)), re.MULTILINE)
    return found[1] if found else None


def _stdout_of(pid: int) -> str:
    try:
        if sys.platform == "linux":
            return os.readlink(f"/proc/{pid}/fd/1")
        lsof = ["lsof", "-a", "-p", str(pid), "-d", "1", "-Fn"]
        return subprocess.run(lsof, capture_output=True, text=True, timeout=_LSOF_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
