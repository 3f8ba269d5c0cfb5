"""A call to one of our MCP tools, as the command that does the same. So hooks treat both alike."""

import re

from os_sdlc.hosts.payload import Payload
from os_sdlc.text import quoted

_OUR_TOOL = r"mcp__[\w-]*os[-_]sdlc[\w-]*?__(\w+)"
_IDS = ("dispatch_id", "implementation_id", "implementation_ids")
_OPTIONS = ("task", "dispatch")


def as_command(payload: Payload) -> str:
    """Only what says whose work it touches is kept. Nothing, for any other tool."""
    if not (tool := re.fullmatch(_OUR_TOOL, payload.text("tool_name"))):
        return ""
    given, words = payload.part("tool_input").fields, ["os-sdlc", tool[1]]
    for name in (*_IDS, *_OPTIONS):
        ids = re.findall(r"(?<![.\d])\d+", str(given.get(name, "")))
        if ids and tool[1] != "start":  # there, `task` is a text
            words += [f"--{name}", ids[0]] if name in _OPTIONS else ids
    if tool[1] == "gate" and isinstance(command := given.get("words"), list):
        words += ["--", *map(str, command)]
    return " ".join(map(quoted, words))
