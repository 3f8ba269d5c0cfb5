"""Which definition plays a node's agent on Claude Code: the person's own, or a bundled role."""

from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.arguments import last_value, take
from os_sdlc.hosts.claude.agents import agent_folders, agents_in, field
from os_sdlc.hosts.launch import Launch, restriction_lost
from os_sdlc.hosts.project_files import folders_up_from, in_main_checkout
from os_sdlc.hosts.roles import ROLES
from os_sdlc.hosts.seal import is_unedited
from os_sdlc.hosts.settings_file import settings_given
from os_sdlc.text import quoted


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


def definition_for(launch: Launch) -> Definition:
    if not (name := launch.node.agent):
        return Definition()
    given = last_value(launch.arguments, "--agents")
    if given and name in settings_given(given, launch.directory):
        definition = Definition(name)
    else:
        definition = _from_files(name, launch)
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
