"""The events and replies of the hook format that several hosts share."""

import re
from collections.abc import Sequence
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
    UsedTool,
    UsingTool,
)
from os_sdlc.hosts.hook_payload import Payload, may_run_us
from os_sdlc.hosts.identity import marked_dispatch
from os_sdlc.model import Json
from os_sdlc.text import quoted

_OUR_TOOL = r"mcp__[\w-]*os[-_]sdlc[\w-]*?__(\w+)"
_IDS = ("dispatch_id", "implementation_id", "implementation_ids")
_OPTIONS = ("task", "dispatch")
# The arguments of our tools that only a person may give, each with its flag.
_OF_A_PERSON = {"approve": "--approve", "check": "--check", "map": "--map", "vars": "--set"}

# Every other option takes a value.
_FLAGS = (
    *("--json", "--force", "--worktree", "--wait", "--all", "--no-wait", "--dry-run"),
    *("--watch", "--wait-for-limit", "--allow-all", "--share-directory"),
    *("--no-wait-for-limit", "--no-allow-all", "--no-share-directory"),
)
_ON_A_DISPATCH = ("answer", "extend")
_ON_TASKS = ("resume", "cancel", "release", "run", "land", "revert", "pause", "unpause")
_MAX_CONTEXT = 8_900


def as_command(payload: Payload) -> str:
    """Only what says whose work it touches is kept. Nothing, for any other tool."""
    if not (tool := re.fullmatch(_OUR_TOOL, payload.text("tool_name"))):
        return ""
    given, words = payload.part("tool_input").fields, ["os-sdlc", tool[1]]
    for name in (*_IDS, *_OPTIONS):
        ids = re.findall(r"(?<![.\d])\d+", str(given.get(name, "")))
        if ids and tool[1] != "start":  # there, `task` is a text
            words += [f"--{name}", ids[0]] if name in _OPTIONS else ids
    words += [f"{flag}=" for name, flag in _OF_A_PERSON.items() if given.get(name)]
    if tool[1] == "gate" and isinstance(command := given.get("words"), list):
        words += ["--", *map(str, command)]
    return " ".join(map(quoted, words))


def common_events(
    name: str, payload: Payload, agent: Agent, files: Sequence[str] = ()
) -> list[Event]:
    """`files` are all that the payload's tool call touches, if the host can tell."""
    if name == "SessionStart" and payload.text("source") == "resume":
        return [SessionOver(agent.session_id, "its session was resumed without it", resumed=True)]
    if name == "SessionEnd" and payload.text("reason") in ("clear", "resume"):
        return [SessionLeft(agent.session_id)]
    if name == "SessionEnd":
        return [SessionOver(agent.session_id, "its session ended")]
    if name == "Interrupt":
        return [SessionOver(agent.session_id, "it was interrupted", only_foreground=True)]
    if name == "UserPromptSubmit":
        launched_for = marked_dispatch(payload.text("prompt")) or agent.launched_for
        return [Alive(agent._replace(launched_for=launched_for))]
    if name == "PermissionRequest":
        return [AwaitingPermission(agent)]
    if name == "PreToolUse":
        is_shell = payload.text("tool_name") == "Bash"
        command = payload.part("tool_input").text("command") if is_shell else as_command(payload)
        using = UsingTool(agent, payload.text("cwd"), command, files)
        return [Alive(agent), using, *_calls(agent, command, over_mcp=not is_shell)]
    if name in ("PostToolUse", "PostToolUseFailure"):
        return [Alive(agent), UsedTool(agent)]
    return [Alive(agent)] if name == "SubagentStart" else []


def _calls(agent: Agent, command: str, *, over_mcp: bool) -> list[Event]:
    if not may_run_us(command):
        return []
    from os_sdlc.system.shell import invocations

    calls: list[Event] = []
    for verb, *arguments in invocations(command):
        ids, after = _ids_in(arguments)
        by_option = after.get("--dispatch", [])
        if verb in ("subagent-start", "subagent-stop") and ids:
            calls.append(Calling(agent, verb, ids[0]))
        elif verb == "answer" and "--task" in after:
            calls.append(Steering(agent, verb, task_ids=after["--task"]))
        elif verb in _ON_A_DISPATCH:
            calls.append(Steering(agent, verb, dispatch_ids=ids[:1]))
        elif verb == "tell":  # its text may be a number too
            calls.append(Steering(agent, verb, task_ids=ids[:1]))
        elif verb in _ON_TASKS:
            flags = {word.partition("=")[0] for word in arguments} & {*_OF_A_PERSON.values()}
            approves, replaces = "--approve" in flags, bool(flags - {"--approve"}) and verb != "run"
            calls.append(Steering(agent, verb, by_option, ids, approves, replaces))
        elif verb == "start" or (verb == "gate" and by_option):
            calls.append(Steering(agent, verb, by_option, over_mcp=over_mcp))
    return calls


def _ids_in(arguments: list[str]) -> tuple[list[int], dict[str, list[int]]]:
    """The ids that stand alone, and those given with each option."""
    own = takewhile(lambda word: word != "--", arguments)
    words = [part for word in own for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    alone: list[int] = []
    after: dict[str, list[int]] = {}
    for before, word in zip(["", *words], words, strict=False):
        if word.isdecimal() and len(word) < 19:
            is_value = before[:2] == "--" and before not in _FLAGS
            (after.setdefault(before, []) if is_value else alone).append(int(word))
    return alone, after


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
