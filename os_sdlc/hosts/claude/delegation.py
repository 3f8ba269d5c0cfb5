"""Claude Code keeps all the subagents of a session in one folder, however deep they are."""

import os

from os_sdlc.hosts import records
from os_sdlc.hosts.claude.transcripts import agent_in, launch_details
from os_sdlc.hosts.json_fields import text_at
from os_sdlc.hosts.subagent import Subagent
from os_sdlc.model import Json


def session_named_in(printed: Json) -> str:
    return text_at(printed, "session_id") if printed.get("type") == "system" else ""


def subagents(transcript: str, since: float) -> list[Subagent]:
    """Those in the same session as this transcript."""
    session = transcript.rpartition("/subagents/")[0] or transcript.removesuffix(".jsonl")
    return [
        Subagent(
            agent_in(path),
            text_at(launch_details(path), "parentAgentId") or os.path.basename(session),
            path,
        )
        for path in records.matching(f"{session}/subagents", "agent-*.jsonl")
        if records.changed_at(path) >= since
    ]
