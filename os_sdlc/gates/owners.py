"""Whose gate this is, as far as the host lets a process know."""

import os
import re
import subprocess
import sys

_LSOF_SECONDS = 10  # it can hang on a network disk that has gone


def codex_thread() -> str | None:
    return os.environ.get("CODEX_THREAD_ID") or None


def claude_task() -> str | None:
    """The shell task that we run in, however deep in a recipe.

    Its id is in no variable, but its shell leads our session and writes to `tasks/<id>.output`.
    """
    if not os.environ.get("CLAUDECODE"):
        return None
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
