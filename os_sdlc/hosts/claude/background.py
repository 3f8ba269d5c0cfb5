"""The background work of a Claude Code agent: what it has started, and which of it we are.

Here a task is the host's word for a background command or subagent, and not one of our tasks.
"""

import os
import re
import sys

_BEGAN = (
    rb"(?:background[\w (]{0,30}ID: |Monitor started \(task "
    rb"|Async agent launched.{0,400}?agentId: )([\w-]+)"
)
_STOPPED = rb'(?:Successfully stopped task: |<agent-message from=\\?")([\w-]+)'
_INTERIM = (b"<event>", b"waiting on its own background work")

_LSOF_SECONDS = 10  # it can hang on a network disk that has gone


def started(transcript: bytes, task_id: str) -> bool:
    """Whether this agent started the task. A mere notification names the id in other words."""
    wanted = (
        rb"(ID: |started \(task )" + re.escape(task_id.encode(errors="replace")) + rb"(?![\w-])"
    )
    return bool(re.search(wanted, transcript))


def unfinished(transcript: bytes) -> set[bytes]:
    """The tasks that the agent started, and has not been told the end of."""
    ended = set(re.findall(_STOPPED, transcript))
    for notice in transcript.split(b"<task-id>")[1:]:
        head = notice[:2000].partition(b"</task-notification>")[0].partition(b"<result>")[0]
        if not any(sign in head for sign in _INTERIM):
            ended.add(head.partition(b"<")[0])
    return set(re.findall(_BEGAN, transcript)) - ended


def own_task_id() -> str | None:
    """It is in no variable, but the task's shell leads our session and writes `tasks/ID.output`."""
    found = re.search(r"/tasks/([\w-]+)\.output$", _stdout_of(os.getsid(0)), re.MULTILINE)
    return found[1] if found else None


def _stdout_of(pid: int) -> str:
    import subprocess

    try:
        if sys.platform == "linux":
            return os.readlink(f"/proc/{pid}/fd/1")
        lsof = ["lsof", "-a", "-p", str(pid), "-d", "1", "-Fn"]
        return subprocess.run(lsof, capture_output=True, text=True, timeout=_LSOF_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
