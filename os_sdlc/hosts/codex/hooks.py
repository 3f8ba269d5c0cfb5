"""Codex's hook payloads, as host-neutral events.

No hook sees JavaScript that calls no tool, so neither a note nor the fence reaches that.
"""

import re
from datetime import timedelta

from os_sdlc.hosts import hook_format
from os_sdlc.hosts.codex.transcripts import header
from os_sdlc.hosts.events import (
    Agent,
    Backgrounded,
    Ended,
    Event,
    Launching,
    LaunchRefused,
    ReadyForNews,
    Reply,
    Stopping,
)
from os_sdlc.hosts.hook_payload import Payload
from os_sdlc.hosts.identity import marked_dispatch
from os_sdlc.hosts.records import text_at
from os_sdlc.model import Json

_LAUNCH_TIME = timedelta(seconds=10)  # a spawn returns at once, or hits the limit on threads
_PATCH_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")


def events_in(name: str, payload: Payload) -> list[Event]:
    agent = _agent(name, payload)
    if name in ("Stop", "SubagentStop"):
        message = payload.text("last_assistant_message")
        stopping = Stopping(agent, message, payload.get("stop_hook_active", bool))
        return (
            [stopping] if agent.is_subagent else [stopping, ReadyForNews(agent.id, stopping=True)]
        )
    found = hook_format.common_events(name, payload, agent, _files(payload))
    tool = payload.text("tool_name")
    if tool.endswith("spawn_agent"):
        return found + _launch(name, payload, agent)
    if name == "PostToolUse" and tool.endswith("wait_agent"):
        return [*found, ReadyForNews(agent.session_id)]
    if name == "PostToolUse" and tool.endswith(("interrupt_agent", "close_agent")):
        return found + _interruption(payload, agent)
    return found


def output_for(name: str, reply: Reply) -> Json:
    # From a Stop hook, Codex reads only a refusal, so news must be sent as one.
    return hook_format.output_for(name, reply._replace(refuses=reply.refuses or name == "Stop"))


def warning(name: str, payload: Payload) -> None:
    return None


def _agent(name: str, payload: Payload) -> Agent:
    session, transcript = payload.text("session_id"), payload.text("transcript_path")
    if not (payload.text("agent_id") or name.startswith("Subagent")):
        return Agent("codex", session, session, transcript or None)
    if name == "SubagentStop":
        transcript = payload.text("agent_transcript_path")
    # The prompt is encrypted on current models, but the task's name is on the rollout's first line.
    launched_for = _named_dispatch(text_at(header(transcript), "agent_path"))
    return Agent("codex", session, payload.text("agent_id"), transcript or None, launched_for)


def _files(payload: Payload) -> list[str]:
    if payload.text("tool_name") != "apply_patch":
        return []
    lines = (line.strip() for line in payload.part("tool_input").text("command").split("\n"))
    return [line.partition(": ")[2] for line in lines if line.startswith(_PATCH_HEADERS)]


def _named_dispatch(task_path: str) -> int | None:
    found = re.fullmatch(r"(?:.*/)?dispatch_([0-9]{1,18})", task_path)
    return int(found[1]) if found else None


def _launch(name: str, payload: Payload, caller: Agent) -> list[Event]:
    given, launch_id = payload.part("tool_input"), payload.text("tool_use_id")
    dispatch_id = _named_dispatch(given.text("task_name")) or marked_dispatch(given.text("message"))
    if dispatch_id is None or name not in ("PreToolUse", "PostToolUse"):
        return []
    if name == "PreToolUse":
        return [Launching(caller, launch_id, dispatch_id, _LAUNCH_TIME)]
    response = str(payload.fields.get("tool_response"))
    found = re.search(r"""["'](agent_id|task_name)["']: ?["']([^"']+)""", response)
    if not found:
        return [LaunchRefused(launch_id, dispatch_id)]
    agent_id = found[2] if found[1] == "agent_id" else ""
    return [Backgrounded(Agent("codex", caller.session_id, agent_id, None, dispatch_id))]


def _interruption(payload: Payload, caller: Agent) -> list[Event]:
    if "previous_status" not in str(payload.fields.get("tool_response")):
        return []
    target = payload.part("tool_input").text("target")
    dispatch_id = _named_dispatch(target)
    agent = Agent("codex", caller.session_id, "" if dispatch_id else target, None, dispatch_id)
    return [Ended(agent, cause="it was interrupted")]
