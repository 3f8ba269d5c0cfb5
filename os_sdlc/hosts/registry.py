"""The hosts, by name. This is the only file outside a host's own folder that names one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem, instead_of
from os_sdlc.importing import load

if TYPE_CHECKING:
    from os_sdlc.hosts.host import Host

BUILT_IN = {
    "claude": "os_sdlc.hosts.claude.host:ClaudeCode",
    "codex": "os_sdlc.hosts.codex.host:Codex",
    "opencode": "os_sdlc.hosts.opencode.host:OpenCode",
    "gemini": "os_sdlc.hosts.gemini.host:Gemini",
    "qwen": "os_sdlc.hosts.qwen.host:Qwen",
    "copilot": "os_sdlc.hosts.copilot.host:Copilot",
    "acp": "os_sdlc.hosts.acp.host:AnyAgent",
}
# These can also orchestrate, so each step asks them who is calling. The others are only run.
WITH_HOOKS = ("claude", "codex")
ANY_AGENT = "acp"  # the host of `--acp-command`
DEFAULT = "claude"
# Given no id and a payload, these commands are hooks: the host's name, and its event.
BARE_HOOKS = {
    "subagent-start": ("claude", "SubagentStart"),
    "subagent-stop": ("claude", "SubagentStop"),
}
_ENTRY_POINTS = "os_sdlc.hosts"


def is_known(name: str) -> bool:
    return name in BUILT_IN or name in _plug_ins()


def names() -> list[str]:
    """Those of the plug-ins too, which are slow to find."""
    return list(dict.fromkeys([*BUILT_IN, *sorted(_plug_ins())]))


def with_hooks() -> Iterator[Host]:
    return map(host_named, WITH_HOOKS)


@cache
def host_named(name: str) -> Host:
    from os_sdlc.hosts.host import Host

    if not is_known(name):
        raise unknown(name)
    with blaming(name):
        kind = load(BUILT_IN.get(name) or _plug_ins()[name])
        # A plug-in need not import Host: it gets the defaults here.
        named = {"name": name, "title": getattr(kind, "title", name)}
        host: Host = type(kind.__name__, (kind, Host), named)()
    return host


def chooser(
    default: str, agent_command: str | None, acp_command: str | None = None
) -> Callable[[str | None], Host]:
    """For a run: from the name in a node's `host:`, or None, to the host that plays that node."""
    from os_sdlc.hosts.command.host import ShellCommand

    def choose(name: str | None) -> Host:
        if agent_command:
            return ShellCommand(agent_command)
        if acp_command and (name or default) == ANY_AGENT:
            return host_named(ANY_AGENT).started_by(acp_command)
        return host_named(name or default)

    return choose


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report an exception from a plug-in's code as that plug-in's fault."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Problem) or name in BUILT_IN or name not in _plug_ins():
            raise
        message = f"the host {name} ({_plug_ins()[name]}) is broken: {error!r}"
        raise Problem(
            "broken_host", message, "mend or uninstall the package that adds it"
        ) from None


def unknown(name: str) -> Problem:
    remedy = f"use {instead_of(name, names())}, or install the package that adds {name}"
    return Problem("unknown_host", f"there is no host {name}", remedy)


def lacks(host: Host, part: str) -> Problem:
    remedy = f"it needs none to run agents: os-sdlc run --host {host.name}"
    return Problem("host_unsupported", f"the host {host.name} has no {part}", remedy)


@cache
def _plug_ins() -> dict[str, str]:
    from importlib.metadata import entry_points  # this import and the scan cost more than a step

    return {each.name: each.value for each in entry_points(group=_ENTRY_POINTS)}
