"""Serving the tools on the official SDK, with each reply cut to a size that clients accept."""

import inspect
import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from os_sdlc import __version__
from os_sdlc.client import Client
from os_sdlc.errors import as_problem
from os_sdlc.mcp.tools import Looking, Steering, Tools, Working

_INSTRUCTIONS = """\
These tools are os-sdlc's commands, with _ for -. Where a prompt, a brief or a reply says to run \
`os-sdlc subagent-stop 7`, call subagent_stop with that id instead: it works from any sandbox. \
A command that has no tool here is for a person."""

MOST_CHARACTERS = 100_000  # clients accept about 25,000 tokens
_FOR_WARNINGS = 4_000
_FOR_THE_REPLY = MOST_CHARACTERS - _FOR_WARNINGS - 1_000
_SHORTEST_TEXT = 600  # commands and an agent's prompt stay whole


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
        texts = _fitted(reply, warnings, _how_to_get_the_rest(name, arguments))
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


def _fitted(reply: object, warnings: Sequence[str], how_to_get_the_rest: str) -> list[str]:
    """The JSON, and then any warnings. Long texts are cut first, and only then long lists."""
    notes = [f"warning: {each}" for each in warnings]
    if len(together := "\n".join(notes)) > _FOR_WARNINGS:
        notes = [f"{together[:_FOR_WARNINGS]} [more warnings are left out]"]
    if len(whole := json.dumps(reply)) <= _FOR_THE_REPLY:
        return [whole, *notes]

    def with_limits(characters: int, items: int = MOST_CHARACTERS) -> str:
        return json.dumps(_cut(reply, characters, items))

    if len(with_limits(_SHORTEST_TEXT)) <= _FOR_THE_REPLY:
        text = with_limits(_largest_that_fits(with_limits, _SHORTEST_TEXT))
        what = "its long texts are cut"
    else:
        most = _largest_that_fits(partial(with_limits, _SHORTEST_TEXT), 0)
        text = with_limits(_SHORTEST_TEXT, most)
        what = f"its long texts are cut, and each list has only its first {most} items"
    return [text, *notes, f"warning: the reply was too long, so {what}; {how_to_get_the_rest}"]


def _largest_that_fits(written_with: Callable[[int], str], least: int) -> int:
    def is_too_long(limit: int) -> bool:
        return len(written_with(limit)) > _FOR_THE_REPLY

    return bisect_left(range(_FOR_THE_REPLY), True, lo=least + 1, key=is_too_long) - 1


def _cut(value: object, characters: int, items: int) -> object:
    if isinstance(value, dict):
        return {key: _cut(each, characters, items) for key, each in value.items()}
    if isinstance(value, list):
        return [_cut(each, characters, items) for each in value[:items]]
    if isinstance(value, str) and len(value) > characters:
        left_out = len(value) - characters
        return (
            f"{value[:characters]} [cut: {left_out} more characters; the last warning says where]"
        )
    return value
