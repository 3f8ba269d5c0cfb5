"""Finding Claude Code's agent files. We read a file's name and mode; the host reads the rest."""

import json
import re
import subprocess
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from os_sdlc.hosts.claude import home
from os_sdlc.hosts.claude.settings import MANAGED_FOLDERS
from os_sdlc.hosts.json_fields import json_lines, part
from os_sdlc.hosts.parts import AgentFile
from os_sdlc.hosts.project_files import files_under

BUILT_IN = ("general-purpose", "Explore", "Plan", "claude")

# The host answers this before any prompt, so no model is called.
_INITIALIZE = {"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}}
_WITH_NO_SIDE_EFFECTS = (
    *("--settings", '{"disableAllHooks": true}'),
    *("--strict-mcp-config", "--no-session-persistence"),
)


def agent_folders(projects: Iterable[Path], *, users: bool = True) -> list[Path]:
    """Where agents are defined. Of two with one name, the one in the earlier folder wins."""
    folders = [each / ".claude/agents" for each in (*MANAGED_FOLDERS, *projects)]
    return list(dict.fromkeys([*folders, Path(home(), "agents")] if users else folders))


def agents_in(folder: Path) -> list[AgentFile]:
    return [
        AgentFile(field(path, "name") or path.stem, path) for path in files_under(folder, ".md")
    ]


def field(path: Path, key: str) -> str:
    """A one-word field of the front matter.

    This is no job for a YAML parser: the host takes what one refuses, such as a bare colon in a
    description.
    """
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    header = re.match(r"(?s)\s*---[ \t]*\n(.*?)\n---", text)
    line = header and re.search(rf"""(?m)^["']?{key}["']?[ \t]*:((?:\s*\n[ \t])?.*)""", header[1])
    return re.sub(r"\s#.*", "", line[1]).strip().strip("\"'") if line else ""


@lru_cache(maxsize=1024)
def loaded_agents(directory: Path, arguments: Sequence[str], version: object) -> list[str] | None:
    """The agents that the host says it has there, or None. A new `version` asks it again."""
    streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    try:
        done = subprocess.run(
            ["claude", "-p", *streams, *_WITH_NO_SIDE_EFFECTS, *arguments],
            cwd=directory,
            input=json.dumps(_INITIALIZE) + "\n",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    for event in json_lines(done.stdout):
        if agents := part(part(event, "response"), "response").get("agents"):
            return [agent["name"] for agent in agents]
    return None
