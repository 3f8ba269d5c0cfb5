"""The background work that a Claude Code agent has started: commands, monitors and agents."""

import re

_BEGAN = (
    rb"(?:background[\w (]{0,30}ID: |Monitor started \(task "
    rb"|Async agent launched.{0,400}?agentId: )([\w-]+)"
)
_STOPPED = rb'(?:Successfully stopped task: |<agent-message from=\\?")([\w-]+)'
_INTERIM = (b"<event>", b"waiting on its own background work")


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
