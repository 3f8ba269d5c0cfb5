"""Codex gives each subagent a rollout of its own, in the folder of the day when it began."""

import os

from os_sdlc.hosts import records
from os_sdlc.hosts.codex.transcripts import header
from os_sdlc.hosts.json_fields import text_at
from os_sdlc.hosts.subagent import Subagent
from os_sdlc.model import Json


def session_named_in(printed: Json) -> str:
    return text_at(printed, "thread_id") if printed.get("type") == "thread.started" else ""


def subagents(transcript: str, since: float) -> list[Subagent]:
    """Those that began on the day of this rollout, or later."""
    home, in_sessions, _ = transcript.rpartition("/sessions/")
    days = records.matching(home, "sessions/*/*/*") if in_sessions else []
    later = (day for day in days if day >= os.path.dirname(transcript))
    rollouts = (path for day in later for path in records.matching(day, "rollout-*.jsonl"))
    headers = {path: header(path) for path in rollouts if records.changed_at(path) >= since}
    return [
        Subagent(text_at(fields, "id"), parent, path)
        for path, fields in headers.items()
        if (parent := text_at(fields, "parent_thread_id"))
    ]
