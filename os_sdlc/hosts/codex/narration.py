"""Codex's `exec --json` and its rollouts, in words. Both hold items, spelled in two ways."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from os_sdlc.hosts.json_fields import json_lines, part, text_at
from os_sdlc.hosts.narration import Deed, Narrator, deed, text_in, tool_call
from os_sdlc.model import Json
from os_sdlc.model.log_rows import EntryKind
from os_sdlc.text import excerpt

_OWN_TYPES = ("thread.", "turn.", "item.", "session_meta", "event_msg", "response_item")
# A script that begins by running a command that it spells out.
_RUNS_AT_ONCE = r'[\w\s(=]*tools\.exec_command\(\{\s*"?cmd"?:\s*("(?:[^"\\]|\\.)*+")\s*[,}]'


class CodexNarrator(Narrator):
    chatters_on_stderr = True

    def owns(self, record: Json) -> bool:
        return text_at(record, "type").startswith(_OWN_TYPES)

    def narrate(self, record: Json) -> Iterator[Deed]:
        if self._is_inherited(record):
            return
        event = part(record, "payload") or record
        kind, item = text_at(event, "type").replace("_", "."), part(event, "item")
        if kind == "item.completed":
            yield from self._completed(item)
        elif kind == "item.started":
            yield from self._began(_typed(item.get("command")))
        elif kind in ("function.call", "custom.tool.call"):  # a rollout has no `item.started`
            yield from self._began(_asked_for(event))
        elif kind == "error":
            yield self.error(text_at(event, "message"))
        elif kind in ("turn.failed", "task.complete") and event.get("error"):
            yield from self.closing_error(text_at(part(event, "error"), "message") or "It failed.")
        elif kind == "turn.aborted":
            yield deed(EntryKind.ERROR, "It was interrupted.")

    def _is_inherited(self, record: Json) -> bool:
        """A forked subagent's rollout begins with a copy of its parent's."""
        own_from = part(record, "payload").get("subagent_history_start_ordinal")
        if isinstance(own_from, int):
            self.memory.setdefault("own from", str(own_from))
        ordinal = record.get("ordinal")
        return isinstance(ordinal, int) and ordinal < int(self.memory.get("own from", 0))

    def _began(self, command: str) -> Iterator[Deed]:
        if command:
            self.remember(_key(command), "")
            yield deed(EntryKind.COMMAND, command)

    def _completed(self, item: Json) -> Iterator[Deed]:
        kind = text_at(item, "type").replace("_", "").lower()
        failed = item.get("status") in ("failed", "declined")
        if kind == "agentmessage":
            yield deed(EntryKind.SAID, text_at(item, "text") or text_in(item.get("content")))
        elif kind == "commandexecution":
            yield from self._ran(item, failed)
        elif kind == "error":
            yield self.error(text_at(item, "message"))
        for call in _other_calls(kind, item):
            yield call
            if failed:
                why = text_at(part(item, "error"), "message") or text_at(item, "stderr")
                yield deed(EntryKind.RESULT, why, call=call.text, failed=True, exit_status=None)

    def _ran(self, item: Json, failed: bool) -> Iterator[Deed]:
        command, code = _typed(item.get("command")), item.get("exit_code")
        if self.memory.pop(_key(command), None) is None:
            yield deed(EntryKind.COMMAND, command)
        output, status = text_at(item, "aggregated_output"), code if type(code) is int else None
        yield deed(EntryKind.RESULT, output, call=command, failed=failed, exit_status=status)


def _key(command: str) -> str:
    return f"ran {excerpt(command)}"


def _other_calls(kind: str, item: Json) -> Iterator[Deed]:
    changes = item.get("changes")
    if kind == "filechange" and isinstance(changes, list | dict):
        for change in changes:
            path = text_at(change, "path") if isinstance(change, dict) else str(change)
            yield deed(EntryKind.EDIT, path)
    elif kind == "websearch":
        yield tool_call("web_search", text_at(item, "query"))
    elif tool := text_at(item, "tool"):
        name = ".".join(filter(None, (text_at(item, "server"), tool)))
        yield tool_call(name, item.get("arguments") or item.get("prompt"))


def _typed(command: Any) -> str:
    """The command as the model wrote it, without the shell that Codex puts around it."""
    if isinstance(command, str):
        with suppress(ValueError):
            return _script_in(shlex.split(command)) or command
        return command
    words = list(map(str, command)) if isinstance(command, list) else []
    return _script_in(words) or shlex.join(words)


def _script_in(words: list[str]) -> str:
    is_wrapped = len(words) == 3 and words[0].endswith("sh") and words[1] in ("-c", "-lc")
    return words[2] if is_wrapped else ""


def _asked_for(call: Json) -> str:
    if call.get("name") == "exec_command":
        return text_at(next(json_lines(text_at(call, "arguments")), {}), "cmd")
    with suppress(ValueError):
        if found := re.match(_RUNS_AT_ONCE, text_at(call, "input")):
            return str(json.loads(found[1]))
    return ""
