"""What the two hosts' hooks have in common."""

from os_sdlc.hosts.events import (
    Agent,
    Alive,
    AwaitingPermission,
    Calling,
    Event,
    Reply,
    SessionLeft,
    SessionOver,
)
from os_sdlc.hosts.payload import Payload
from os_sdlc.model import Json
from os_sdlc.workflow.marker import marked_dispatch

_OPTIONS_WITH_A_VALUE = ("--verdict", "--content", "--file", "--agent-id", "--transcript", "--db")
_MAX_CONTEXT = 8_900


def common_events(name: str, payload: Payload, agent: Agent) -> list[Event]:
    if name == "SessionStart" and payload.text("source") == "resume":
        return [SessionOver(agent.session_id, "its session was resumed without it", resumed=True)]
    if name == "SessionEnd" and payload.text("reason") in ("clear", "resume"):
        return [SessionLeft(agent.session_id)]
    if name == "SessionEnd":
        return [SessionOver(agent.session_id, "its session ended")]
    if name == "Interrupt":
        return [SessionOver(agent.session_id, "it was interrupted", only_foreground=True)]
    if name == "UserPromptSubmit":
        launched_for = agent.launched_for or marked_dispatch(payload.text("prompt"))
        return [Alive(agent._replace(launched_for=launched_for))]
    if name == "PermissionRequest":
        return [AwaitingPermission(agent)]
    if name == "PreToolUse" and payload.text("tool_name") == "Bash":
        return [Alive(agent), *_calls(agent, payload.part("tool_input").text("command"))]
    if name in ("SubagentStart", "PreToolUse", "PostToolUse", "PostToolUseFailure"):
        return [Alive(agent)]
    return []


def _calls(agent: Agent, command: str) -> list[Event]:
    if "subagent-st" not in command.replace("_", "-"):
        return []
    from os_sdlc.system.shell import invocations

    calls: list[Event] = []
    for verb, *arguments in invocations(command):
        pairs = zip(["", *arguments], arguments, strict=False)
        ids = [
            word for flag, word in pairs if word.isdecimal() and flag not in _OPTIONS_WITH_A_VALUE
        ]
        if verb in ("subagent-start", "subagent-stop") and ids:
            calls.append(Calling(agent, verb, int(ids[0])))
    return calls


def output_for(name: str, reply: Reply) -> Json:
    """The reply as both hosts read it."""
    text = reply.text
    if len(text) > _MAX_CONTEXT:
        text = f"{text[: _MAX_CONTEXT - 80]}\n[Cut short. `os-sdlc next-step` prints it all.]"
    if not reply.refuses:
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}
    if name == "PreToolUse":
        denial = {"permissionDecision": "deny", "permissionDecisionReason": text}
        return {"hookSpecificOutput": {"hookEventName": name, **denial}}
    return {"decision": "block", "reason": text}
