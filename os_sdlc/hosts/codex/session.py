"""What a headless Codex prints: the items of one turn, and how that ended."""

from os_sdlc.hosts.json_fields import part, text_at, total
from os_sdlc.hosts.session import JsonLinesSession
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Json


class CodexSession(JsonLinesSession):
    def __init__(self, brief: str) -> None:
        super().__init__(brief)
        self._had_subagents = False

    def _take(self, event: Json) -> None:
        kind, item = event.get("type"), part(event, "item")
        self._had_subagents |= item.get("type") == "collab_tool_call"
        if item.get("type") == "agent_message":
            self._said(text_at(item, "text"), conclusive=True)
        elif kind == "item.started":  # a tool call
            self._report = self._report._replace(conclusive=False)
        elif kind == "turn.failed":
            error = text_at(part(event, "error"), "message") or "failed"
            self._report = self._report._replace(error=error, finished=True)
        elif kind == "turn.completed":
            usage = self._usage(part(event, "usage"))
            self._report = self._report._replace(usage=usage, conclusive=True, finished=True)

    def _usage(self, used: Json) -> Usage:
        if self._had_subagents:  # Codex leaves theirs out, and a part must not pass for the whole
            return Usage()
        return Usage(None, total(used, "input_tokens"), total(used, "output_tokens"))
