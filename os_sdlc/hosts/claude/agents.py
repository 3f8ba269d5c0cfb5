"""Which definition plays a node's agent on Claude Code: the person's own file, or a bundled role.

We read only a file's name and mode. The host reads the rest.
"""

import json
import re
import subprocess
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.claude import home
from os_sdlc.hosts.claude.settings import MANAGED_FOLDERS
from os_sdlc.hosts.launch import Launch, last_value, restriction_lost, take
from os_sdlc.hosts.permissions import ROLES
from os_sdlc.hosts.records import json_lines, part
from os_sdlc.hosts.settings import files_under, folders_up_from, in_main_checkout, settings_given
from os_sdlc.hosts.setup import AgentFile, is_unedited
from os_sdlc.text import quoted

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


class Definition(NamedTuple):
    agent: str | None = None  # one that the host loads by name
    file: Path | None = None  # where the person defined it
    hidden: bool = False  # whether that file is only in the main checkout, and not the worktree
    instructions: str = ""  # a bundled role's

    @property
    def permission_mode(self) -> str:
        return field(self.file, "permissionMode") if self.file else ""


def reads_source(launch: Launch, source: str) -> bool:
    """Whether the person lets the host read the `user` or the `project` files."""
    sources = last_value(launch.arguments, "--setting-sources")
    return "--restricted" not in launch.arguments and (sources is None or source in sources)


def is_given(launch: Launch) -> bool:
    """Whether the person's `--agents` defines the node's agent."""
    given = last_value(launch.arguments, "--agents")
    return bool(given and launch.node.agent in settings_given(given, launch.directory))


def definition_for(launch: Launch) -> Definition:
    if not (name := launch.node.agent):
        return Definition()
    definition = Definition(name) if is_given(launch) else _from_files(name, launch)
    other = last_value(launch.arguments, "--agent")
    if definition.agent and other not in (None, name):
        message = f"`--agent {other}` would replace the agent {name} of node {launch.node.name}"
        raise restriction_lost(message, "run this again without --agent")
    return definition


def _from_files(name: str, launch: Launch) -> Definition:
    directory = Path(launch.directory)
    added, _ = take(launch.arguments, "--add-dir")
    seen = [*folders_up_from(directory), *(directory / each for each in added)]
    main = [*folders_up_from(in_main_checkout(directory)), Path(launch.location.root)]
    projects = seen + main if reads_source(launch, "project") else []
    bundled: list[Path] = []
    for folder in agent_folders(projects, users=reads_source(launch, "user")):
        files = [each.path for each in agents_in(folder) if each.name == name]
        bundled += filter(is_unedited, files)
        if own := [file for file in files if file not in bundled]:
            if bundled:
                raise _shadowed(own[0], bundled)
            return Definition(name, own[0], hidden=folder not in agent_folders(seen))
    return Definition(instructions=ROLES[name].instructions) if name in ROLES else Definition(name)


def _shadowed(own: Path, bundled: list[Path]) -> Problem:
    message = f"Claude Code would take {bundled[0]}, which setup wrote, in place of your {own}"
    return restriction_lost(message, f"rm {' '.join(quoted(str(file)) for file in bundled)}")
