"""Codex's rollouts: events that open and close each turn, with the model's items in between."""

import re
from collections.abc import Iterator

from os_sdlc.hosts import records
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.hosts.turns import Turn, TurnState, time_of
from os_sdlc.ledger.bindings import Binding
from os_sdlc.model import Json

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_WORK = ("reasoning", "function_call_output", "custom_tool_call_output")


def owns(record: Json) -> bool:
    return record.get("type") in ("event_msg", "response_item")


def header(path: str) -> Json:
    return part(next(records.forwards(path), {}), "payload")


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
            from os_sdlc.hosts.codex import causes

            error = error if text_at(part(payload, "error"), "message") else {"message": str(error)}
            return Turn(TurnState.FAILED, at, error["message"], cause=causes.of_error(error).cause)
        return Turn(TurnState.COMPLETE, at, text_at(payload, "last_agent_message"))
    if kind == "turn_aborted":
        return Turn(TurnState.ABORTED, at)
    if kind in _CALLS:
        return Turn(TurnState.IN_PROGRESS, at, calling=text_at(payload, "name"))
    spoken = kind == "message" and payload.get("role") in ("user", "assistant")
    if spoken or kind in ("task_started", "turn_started", "user_message", *_WORK):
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
