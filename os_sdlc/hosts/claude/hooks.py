"""Claude Code's hook payloads, as host-neutral events."""

import re
from datetime import timedelta

from os_sdlc.hosts import hook_format, records
from os_sdlc.hosts.claude import transcripts
from os_sdlc.hosts.claude.transcripts import cause_of, started_task, unfinished_tasks
from os_sdlc.hosts.events import (
    Agent,
    Alive,
    BackgroundCommand,
    Backgrounded,
    Ended,
    Event,
    Launching,
    LaunchRefused,
    ReadyForNews,
    Stopping,
)
from os_sdlc.hosts.hook_payload import Payload
from os_sdlc.hosts.identity import marked_dispatch
from os_sdlc.hosts.records import Turn, TurnState

_LAUNCH_TIME = timedelta(seconds=60)  # a person may be asked to approve it
_NOTIFICATION = r"(?sm)^<task-notification>\s*<task-id>([\w-]+)</task-id>(.*?)</task-notification>"
_AGENT_MESSAGE = r'(?sm)^<agent-message from="([\w-]+)">(.*?)(?:</agent-message>|\Z)'


def events_in(name: str, payload: Payload) -> list[Event]:
    session = payload.text("session_id")
    if payload.text("agent_id") or name.startswith("Subagent"):
        agent = _subagent(payload, payload.text("agent_id"))
    else:
        agent = Agent("claude", session, session, payload.text("transcript_path") or None)
    if name in ("Stop", "SubagentStop"):
        return _stop(payload, agent)
    if name == "StopFailure":
        return [_failure(payload, agent)]
    if name == "PreToolUse" and payload.text("tool_name") == transcripts.HANDBACK:
        return [Alive(agent)]  # that is how it ends its turn, so no fence may stop it
    found = hook_format.common_events(name, payload, agent, _files(payload))
    if name == "UserPromptSubmit":
        return found + _notices(payload)
    if payload.text("tool_name") in ("Agent", "Task"):
        return found + _launch(name, payload, agent)
    if name == "PostToolUse" and payload.text("tool_name") in ("TaskStop", "SendMessage"):
        return found + _steering(payload)
    return found


output_for = hook_format.output_for


def warning(name: str, payload: Payload) -> str | None:
    if name in ("Stop", "SubagentStop") and payload.fields.get("background_tasks") is None:
        return "the payload has no background_tasks, so gates can't be guarded: upgrade Claude Code"
    return None


def _subagent(payload: Payload, agent_id: str, launched_for: int | None = None) -> Agent:
    own = agent_id == payload.text("agent_id")
    transcript = payload.text("agent_transcript_path") if own else ""
    if not transcript and payload.text("transcript_path") and transcripts.is_id(agent_id):
        folder = payload.text("transcript_path").removesuffix(".jsonl")
        transcript = f"{folder}/subagents/agent-{agent_id}.jsonl"
    launched_for = launched_for or marked_dispatch(transcripts.launch_prompt(transcript))
    return Agent("claude", payload.text("session_id"), agent_id, transcript or None, launched_for)


def _files(payload: Payload) -> list[str]:
    on_one_file = payload.text("tool_name") in ("Read", "Write", "Edit")
    return [payload.part("tool_input").text("file_path")] if on_one_file else []


def _failure(payload: Payload, agent: Agent) -> Ended:
    error, words = payload.text("error"), payload.text("last_assistant_message")
    cause = f"{error or 'API error'}: {words}".rstrip(": ")
    return Ended(agent, cause=cause, orchestrator_hears=False, diagnosis=cause_of(error, words))


def _stop(payload: Payload, agent: Agent) -> list[Event]:
    running = [
        each for each in payload.parts("background_tasks") if each.text("status") in ("running", "")
    ]
    ids = [each.text("id") for each in running]
    stopping = Stopping(
        agent,
        message=payload.text("last_assistant_message"),
        after_refusal=payload.get("stop_hook_active", bool),
        tasks=_own_tasks(agent, running),
        will_be_woken=_will_be_woken(payload, agent, ids),
    )
    if agent.is_subagent:
        return [stopping]
    return [stopping, ReadyForNews(agent.session_id, stopping=True, still_running=ids)]


def _own_tasks(agent: Agent, running: list[Payload]) -> list[BackgroundCommand]:
    """The payload lists the whole session's commands and monitors. The transcript says whose."""
    tasks = [
        BackgroundCommand(each.text("id"), each.text("command"))
        for each in running
        if each.text("command")
    ]
    text = records.tail(agent.transcript) if tasks and agent.transcript else None
    return [task for task in tasks if text is None or started_task(text, task.id)]


def _last_turn(path: str) -> Turn:
    return transcripts.last_turn(records.backwards(path), path)


def _will_be_woken(payload: Payload, agent: Agent, running: list[str]) -> bool:
    path = agent.transcript or ""
    if agent.is_subagent and payload.text("permission_mode") == "auto":
        # Here the host nudges an agent on until it hands back. The stop fires inside that call.
        turn = _last_turn(path)
        if turn.calling != transcripts.HANDBACK and not turn.handed_back:
            return True
    # A subagent is listed only if it runs in the background; a foreground one's work is killed.
    if not running or (agent.is_subagent and agent.id not in running):
        return False
    text = records.tail(path) or b""
    # Work that ended during its last model call is no longer listed, but still wakes it.
    return bool(unfinished_tasks(text)) or any(started_task(text, id) for id in running)


def _launch(name: str, payload: Payload, caller: Agent) -> list[Event]:
    dispatch_id = marked_dispatch(payload.part("tool_input").text("prompt"))
    launch_id = payload.text("tool_use_id")
    if name == "PostToolUse":
        response = payload.part("tool_response")
        agent = _subagent(payload, response.text("agentId"), dispatch_id)
        if not agent.id:
            return []
        if response.text("status") != "completed":
            return [Backgrounded(agent)]
        return [
            _finished(agent, "\n".join(part.text("text") for part in response.parts("content")))
        ]
    if dispatch_id is None:
        return []
    if name == "PreToolUse":
        return [Launching(caller, launch_id, dispatch_id, _LAUNCH_TIME)]
    error = payload.text("error").partition("\n")[0]
    if "terminated early" in error or payload.get("is_interrupt", bool):
        agent = Agent("claude", caller.session_id, "", None, dispatch_id)
        return [Ended(agent, cause=error or "it was interrupted")]
    refused = name in ("PostToolUseFailure", "PermissionDenied")
    return [LaunchRefused(launch_id, dispatch_id)] if refused else []


def _steering(payload: Payload) -> list[Event]:
    response = payload.part("tool_response")
    if stopped := response.text("task_id"):
        return [Ended(_subagent(payload, stopped), cause="it was killed")]
    # A finished agent that is sent a marked prompt takes on that dispatch.
    dispatch_id = marked_dispatch(str(payload.part("tool_input").fields.get("message")))
    if dispatch_id and (resumed := response.text("resumedAgentId")):
        return [Backgrounded(_subagent(payload, resumed, dispatch_id))]
    return []


def _notices(payload: Payload) -> list[Event]:
    """The ends that the parent is told of, in place of a prompt."""
    found: list[Event] = []
    for agent_id, body in re.findall(_NOTIFICATION, payload.text("prompt")):
        head, _, rest = body.partition("<result>")
        status, summary = _tag("status", head), _tag("summary", head)
        agent = _subagent(payload, agent_id)
        if status in ("failed", "killed"):
            found.append(Ended(agent, cause=f"{status}: {summary}" if summary else status))
        elif status == "completed" and "waiting on its own background work" not in summary:
            found.append(_finished(agent, rest.rpartition("</result>")[0], summary))
    for agent_id, body in re.findall(_AGENT_MESSAGE, payload.text("prompt")):
        agent = _subagent(payload, agent_id)
        turn = _last_turn(agent.transcript or "")
        chatting = turn.state == TurnState.IN_PROGRESS and "[Subagent hand-back]" not in body
        if not chatting and not transcripts.will_be_woken(agent.transcript or ""):
            found.append(_finished(agent, body.rpartition("The report follows:")[2].strip()))
    return found


def _finished(agent: Agent, report: str, summary: str = "") -> Ended:
    turn = _last_turn(agent.transcript or "")
    if turn.state == TurnState.COMPLETE:
        return Ended(agent, turn.message)  # its own words, without the host's notes around them
    if limit := re.search(r"stopped at its \d+-turn limit", f"{summary}\n{report}"):
        return Ended(agent, cause=f"it {limit[0]}")
    return Ended(agent, report)


def _tag(name: str, text: str) -> str:
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0]
