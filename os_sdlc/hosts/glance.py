"""What a hook can tell without loading its host, which would cost every tool call of every agent.

The package of a built-in host with hooks has `PROJECT_VARIABLE`, and `AGENT_TOOLS`: how the names
end of the tools that start, stop or wait for agents.
"""

from os_sdlc.hosts.payload import Payload
from os_sdlc.hosts.registry import WITH_HOOKS, host_named
from os_sdlc.importing import load

_AROUND_A_TOOL_CALL = ("PreToolUse", "PostToolUse", "PostToolUseFailure")


def project_variable(host: str) -> str | None:
    if host not in WITH_HOOKS:
        return host_named(host).project_variable
    variable: str | None = load(f"os_sdlc.hosts.{host}:PROJECT_VARIABLE")
    return variable


def caller_of_plain_tool(host: str, payload: Payload) -> str | None:
    """The agent that makes an ordinary tool call. None if it runs os-sdlc or manages agents."""
    if host not in WITH_HOOKS or payload.text("hook_event_name") not in _AROUND_A_TOOL_CALL:
        return None
    tool = payload.text("tool_name")
    if tool.endswith(load(f"os_sdlc.hosts.{host}:AGENT_TOOLS")):
        return None
    if may_run_us(payload.part("tool_input").text("command") if tool == "Bash" else tool):
        return None
    return payload.text("agent_id") or payload.text("session_id")


def may_run_us(command: str) -> bool:
    """The folder `.os-sdlc` is not us: every command in a worktree of ours may name it."""
    return "os-sdlc" in command.replace("_", "-").replace(".os-sdlc/", "")
