"""Serving the tools on the official SDK."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from os_sdlc import __version__
from os_sdlc.client import Client
from os_sdlc.errors import as_problem
from os_sdlc.mcp.fitting import fitted
from os_sdlc.mcp.tools import Looking, Steering, Tools, Working

_INSTRUCTIONS = """\
These tools are os-sdlc's commands, with _ for -. Where a prompt, a brief or a reply says to run \
`os-sdlc subagent-stop 7`, call subagent_stop with that id instead: it works from any sandbox. \
A command that has no tool here is for a person."""


def serve(db: str | None, *, steer: bool) -> None:
    """Until stdin closes."""
    server: MCPServer[None] = MCPServer(
        "os-sdlc", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )
    for group in (Looking, Working, Steering) if steer else (Looking, Working):
        hints = ToolAnnotations(
            read_only_hint=group is Looking,
            destructive_hint=group is Steering,
            open_world_hint=group is Steering,  # gates and landings run commands
        )
        for name in (name for name in vars(group) if not name.startswith("_")):
            server.add_tool(_tool(group, name, db), annotations=hints, structured_output=False)
    server.run()


def _tool(group: type[Tools], name: str, db: str | None) -> Callable[..., CallToolResult]:
    """The reply is what `--json` prints, for an error too. Any warnings follow it."""
    method = getattr(group(Client(db)), name)

    @wraps(method)
    def call(**arguments: Any) -> CallToolResult:
        warnings: list[str] = []
        try:
            reply = getattr(group(Client(db, on_warning=warnings.append)), name)(**arguments)
        except Exception as error:
            reply = {"error": as_problem(error).as_json()}
        texts = fitted(reply, warnings, _how_to_get_the_rest(name, arguments))
        return CallToolResult(
            content=[TextContent(type="text", text=each) for each in texts],
            is_error="error" in reply,
        )

    call.__doc__ = inspect.getdoc(method)
    return call


def _how_to_get_the_rest(tool: str, arguments: dict[str, Any]) -> str:
    if tool == "status":
        return "narrow it with state, grep or since; implementation_status has a task's whole text"
    if tool == "report":
        return "narrow it with since; implementation_status has a task's whole text"
    if tool == "implementation_status":
        return "the tool handoff gives one dispatch's; in a shell, the same command gives all"
    id = arguments.get("dispatch_id") or arguments.get("implementation_id")
    reads = {"subagent_start": "brief"}.get(tool, tool)
    if id and reads in ("brief", "handoff", "diff", "logs"):
        return f"in a shell, `os-sdlc {reads} {id}` gives all"
    return "name fewer tasks; status and implementation_status show what was done"
