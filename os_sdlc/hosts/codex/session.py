"""What a headless Codex prints: the items of one turn, and how that ended."""

import re

from os_sdlc.hosts import records
from os_sdlc.hosts.causes import by_wording
from os_sdlc.hosts.codex import causes, home
from os_sdlc.hosts.codex.transcripts import rollout_of
from os_sdlc.hosts.json_fields import part, text_at, total
from os_sdlc.hosts.session import JsonLinesSession, Report
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Json

# A call has arguments. The rollout also holds the tool's definition, which has none.
_SPAWN_CALL = rb'"name":"spawn_agent",("namespace":"\w+",)?"arguments"'


class CodexSession(JsonLinesSession):
    def __init__(self, brief: str, *, saved: bool = True, resumes: str | None = None) -> None:
        super().__init__(brief, saved=saved)
        self._had_subagents = bool(resumes and _started_subagents(resumes))

    def _take(self, event: Json) -> None:
        kind, item = event.get("type"), part(event, "item")
        self._had_subagents |= item.get("type") == "collab_tool_call"
        if item.get("type") == "agent_message":
            self._said(text_at(item, "text"), conclusive=True)
        elif kind == "thread.started":
            self._began(text_at(event, "thread_id"))
        elif kind == "item.started":  # a tool call
            self._report = self._report._replace(conclusive=False)
        elif kind == "turn.failed":
            error = text_at(part(event, "error"), "message") or "failed"
            failed = self._report._replace(error=error, finished=True)
            self._report = failed.explained_by(by_wording(error))
        elif kind == "turn.completed":
            usage = self._usage(part(event, "usage"))
            self._report = self._report._replace(usage=usage, conclusive=True, finished=True)

    def _usage(self, used: Json) -> Usage:
        if self._had_subagents:  # Codex leaves theirs out, and a part must not pass for the whole
            return Usage()
        return Usage(None, total(used, "input_tokens"), total(used, "output_tokens"))


def explained_by_rollout(report: Report) -> Report:
    """Call it after Codex has exited, when the rollout is whole."""
    if not (report.error and (path := rollout_of(report.session_id or "", home()))):
        return report
    return report.explained_by(causes.of_rollout(records.backwards(path), report.error))


def _started_subagents(thread_id: str) -> bool:
    path = rollout_of(thread_id, home())
    return bool(path and re.search(_SPAWN_CALL, records.tail(path) or b""))
