"""A hook's payload, and what every hook does first: see whether the call concerns us at all.

The package of a built-in host with hooks has `PROJECT_VARIABLE`, and `AGENT_TOOLS`: how the names
end of the tools that start, stop or wait for agents.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from os_sdlc.errors import Problem
from os_sdlc.hosts import WITH_HOOKS
from os_sdlc.ledger.location import Location

if TYPE_CHECKING:
    T = TypeVar("T")

_AROUND_A_TOOL_CALL = ("PreToolUse", "PostToolUse", "PostToolUseFailure")


def _malformed(why: str) -> Problem:
    return Problem("bad_payload", f"the hook payload {why}", "check the hooks: os-sdlc doctor")


class Payload:
    """Any field may be missing; one of the wrong type stops us before we act."""

    def __init__(self, fields: Any) -> None:
        if not isinstance(fields, dict):
            raise _malformed("holds something else where a JSON object belongs")
        self.fields: dict[str, Any] = fields

    @classmethod
    def parse(cls, data: bytes) -> Payload:
        try:
            return cls(json.loads(data))
        except (ValueError, RecursionError):
            raise _malformed("is not JSON" if data.strip() else "is empty") from None

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.fields.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise _malformed(f"has a {type(value).__name__} for {key}")

    def text(self, key: str) -> str:
        return self.get(key, str) or ""

    def part(self, key: str) -> Payload:
        return Payload(self.get(key, dict) or {})

    def parts(self, key: str) -> list[Payload]:
        return [Payload(each) for each in self.get(key, list) or []]


def project_variable(host: str) -> str:
    variable: str = import_module(f"os_sdlc.hosts.{host}").PROJECT_VARIABLE
    return variable


def caller_of_plain_tool(host: str, payload: Payload) -> str | None:
    """The agent that makes an ordinary tool call. None if it runs os-sdlc or manages agents."""
    if host not in WITH_HOOKS or payload.text("hook_event_name") not in _AROUND_A_TOOL_CALL:
        return None
    tool = payload.text("tool_name")
    if tool.endswith(import_module(f"os_sdlc.hosts.{host}").AGENT_TOOLS):
        return None
    if may_run_us(payload.part("tool_input").text("command") if tool == "Bash" else tool):
        return None
    return payload.text("agent_id") or payload.text("session_id")


def may_run_us(command: str) -> bool:
    """The folder `.os-sdlc` is not us: every command in a worktree of ours may name it."""
    return "os-sdlc" in command.replace("_", "-").replace(".os-sdlc/", "")


def note_firing(location: Location, host: str, name: str) -> None:
    if name.isascii() and name.isalpha():
        with suppress(OSError), open(f"{location.subfolder('hooks')}/{host}.{name}", "w"):
            pass


def seen_firing(location: Location, host: str) -> dict[str, float]:
    """When each of the host's events last fired."""
    with suppress(FileNotFoundError), os.scandir(f"{location.folder}/hooks") as entries:
        named = ((entry.name.partition("."), entry) for entry in entries)
        return {name: entry.stat().st_mtime for (owner, _, name), entry in named if owner == host}
    return {}
