"""Codex's rollouts: events that open and close each turn, with the model's items in between.

They have the facts of a failure, of which its stdout has only prose. Each subagent has a rollout of
its own, in the folder of the day when it began.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import Any

from os_sdlc.hosts import causes, records
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.narration import Deed, Narrator, deed, text_in, tool_call
from os_sdlc.hosts.protocol import Subagent
from os_sdlc.hosts.records import Turn, TurnState, json_lines, part, text_at, time_of
from os_sdlc.ledger.bindings import Binding
from os_sdlc.model import Json
from os_sdlc.model.replies import EntryKind
from os_sdlc.text import excerpt

_BY_CODE = {
    "api_key_spend_limit_exceeded": causes.NOTHING_LEFT_TO_SPEND,
    "project_spend_limit_exceeded": causes.NOTHING_LEFT_TO_SPEND,
    "organization_spend_limit_exceeded": causes.NOTHING_LEFT_TO_SPEND,
    "session_budget_exceeded": causes.OVER_BUDGET,
    "unauthorized": causes.LOGGED_OUT,
    "server_overloaded": causes.API_ERROR,
    "internal_server_error": causes.API_ERROR,
    "bad_request": causes.API_ERROR,
}
_LIMITS = ("usage_limit_exceeded", "rate_limit_exceeded")
_OPENINGS = ("task_started", "turn_started")

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_WORK = ("reasoning", "function_call_output", "custom_tool_call_output")

_OWN_TYPES = ("thread.", "turn.", "item.", "session_meta", "event_msg", "response_item")
# A script that begins by running a command that it spells out.
_RUNS_AT_ONCE = r'[\w\s(=]*tools\.exec_command\(\{\s*"?cmd"?:\s*("(?:[^"\\]|\\.)*+")\s*[,}]'


def diagnose_error(error: Json) -> Diagnosis:
    """For the `error` of the event that closes a turn."""
    code, message = error.get("codex_error_info"), text_at(error, "message")
    if isinstance(code, dict):  # one key, which says how the request failed
        status = part(code, next(iter(code), "")).get("http_status_code")
        return causes.by_status(status, message)
    if code in _LIMITS:  # spent credits have the same code
        return causes.by_status(429, message)
    return _BY_CODE.get(str(code)) or causes.by_wording(message)


def diagnose_rollout(newest_first: Iterable[Json], message: str) -> Diagnosis:
    """For the turn that failed with this message. If the rollout lacks it, the message decides."""
    events = (part(each, "payload") for each in newest_first if each.get("type") == "event_msg")
    turn = list(takewhile(lambda event: event.get("type") not in _OPENINGS, events))
    errors = (part(event, "error") for event in turn)
    error = next((each for each in errors if each.get("message") == message), None)
    if error is None:
        return causes.by_wording(message)
    if not (found := diagnose_error(error)).can_be_waited_out:
        return found
    limits = next(filter(None, (part(event, "rate_limits") for event in turn)), {})
    return found._replace(resets_at=_reset_of(limits))


def _reset_of(limits: Json) -> datetime | None:
    """When the last of the full windows opens again."""
    windows = (part(limits, name) for name in ("primary", "secondary"))
    resets = (causes.time_at(each.get("resets_at")) for each in windows if _is_full(each))
    return max(filter(None, resets), default=None)


def _is_full(window: Json) -> bool:
    used = window.get("used_percent")
    return isinstance(used, int | float) and used >= 100


def owns(record: Json) -> bool:
    return record.get("type") in ("event_msg", "response_item")


def header(path: str) -> Json:
    return part(next(records.forwards(path), {}), "payload")


def model_in(path: str) -> str | None:
    """That of its first turn."""
    turns = (each for each in records.forwards(path) if each.get("type") == "turn_context")
    return text_at(part(next(turns, {}), "payload"), "model") or None


def last_turn(newest_first: Iterator[Json], path: str) -> Turn:
    for record in filter(owns, newest_first):
        if turn := _turn_at(record):
            return Turn(TurnState.IN_PROGRESS) if turn.ended and _inherited(record, path) else turn
    return Turn()


def _turn_at(record: Json) -> Turn | None:
    payload, at = part(record, "payload"), time_of(record)
    kind = payload.get("type")
    if kind in ("task_complete", "turn_complete"):
        if error := payload.get("error"):
            error = error if text_at(part(payload, "error"), "message") else {"message": str(error)}
            return Turn(TurnState.FAILED, at, error["message"], cause=diagnose_error(error).cause)
        return Turn(TurnState.COMPLETE, at, text_at(payload, "last_agent_message"))
    if kind == "turn_aborted":
        return Turn(TurnState.ABORTED, at)
    if kind in _CALLS:
        return Turn(TurnState.IN_PROGRESS, at, calling=text_at(payload, "name"))
    spoken = kind == "message" and payload.get("role") in ("user", "assistant")
    if spoken or kind in (*_OPENINGS, "user_message", *_WORK):
        return Turn(TurnState.IN_PROGRESS, at)
    return None


def _inherited(record: Json, path: str) -> bool:
    """Whether the record is the parent's: a forked child begins with a copy of its history."""
    ordinal, own_from = record.get("ordinal"), header(path).get("subagent_history_start_ordinal")
    return isinstance(ordinal, int) and isinstance(own_from, int) and ordinal < own_from


def find(binding: Binding, home: str, since: float) -> tuple[str, str] | None:
    thread_id = binding.agent_id or ""
    return (path, thread_id) if (path := rollout_of(thread_id, home)) else None


def rollout_of(thread_id: str, home: str) -> str | None:
    if not re.fullmatch(_UUID, thread_id):
        return None
    name = f"rollout-*-{thread_id}.jsonl"
    found = records.matching(home, f"sessions/*/*/*/{name}", f"archived_sessions/{name}")
    return max(found, key=records.changed_at, default=None)


def _never(path: str) -> bool:
    return False


# A rollout records every ending, and is searched for only when missing. Nothing wakes its agent.
may_have_moved = was_cut_off = will_be_woken = _never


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
