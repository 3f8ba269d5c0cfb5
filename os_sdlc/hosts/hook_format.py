"""The events and replies of the hook format that several hosts share."""

from itertools import takewhile

from os_sdlc.hosts.events import (
    Agent,
    Alive,
    AwaitingPermission,
    Calling,
    Event,
    Reply,
    SessionLeft,
    SessionOver,
    Steering,
)
from os_sdlc.hosts.marker import marked_dispatch
from os_sdlc.hosts.payload import Payload
from os_sdlc.model import Json

# Every other option takes a value.
_FLAGS = ("--json", "--force", "--worktree", "--wait", "--all", "--no-wait", "--dry-run")
_ON_A_DISPATCH = ("answer", "extend")
_ON_IMPLEMENTATIONS = ("resume", "cancel", "release", "run", "land")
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
    if "os-sdlc" not in command.replace("_", "-"):
        return []
    from os_sdlc.system.shell import invocations

    calls: list[Event] = []
    for verb, *arguments in invocations(command):
        ids, by_option = _ids_in(arguments)
        if verb in ("subagent-start", "subagent-stop") and ids:
            calls.append(Calling(agent, verb, ids[0]))
        elif verb in _ON_A_DISPATCH:
            calls.append(Steering(agent, verb, dispatch_ids=ids[:1]))
        elif verb in _ON_IMPLEMENTATIONS:
            calls.append(Steering(agent, verb, by_option, implementation_ids=ids))
        elif verb == "start" or (verb == "gate" and by_option):
            calls.append(Steering(agent, verb, by_option))
    return calls


def _ids_in(arguments: list[str]) -> tuple[list[int], list[int]]:
    """The ids that stand alone, and those given with --dispatch."""
    own = takewhile(lambda word: word != "--", arguments)
    words = [part for word in own for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    numbers = [
        (before, int(word))
        for before, word in zip(["", *words], words, strict=False)
        if word.isdecimal() and len(word) < 19
    ]
    alone = [id for before, id in numbers if before[:2] != "--" or before in _FLAGS]
    return alone, [id for before, id in numbers if before == "--dispatch"]


def output_for(name: str, reply: Reply) -> Json:
    """A refusal or added context, cut to a length that the hosts show whole."""
    text = reply.text
    if len(text) > _MAX_CONTEXT:
        text = f"{text[: _MAX_CONTEXT - 80]}\n[Cut short. `os-sdlc next-step` prints it all.]"
    if not reply.refuses:
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}
    if name == "PreToolUse":
        denial = {"permissionDecision": "deny", "permissionDecisionReason": text}
        return {"hookSpecificOutput": {"hookEventName": name, **denial}}
    return {"decision": "block", "reason": text}
