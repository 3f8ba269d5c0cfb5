"""Claude Code, as `setup`, `doctor` and the runner see it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from os_sdlc.errors import Problem
from os_sdlc.hosts.claude import agents, settings
from os_sdlc.hosts.claude import launch as launching
from os_sdlc.hosts.host import AgentFile, Finding, Installation, Launch, ask, confined
from os_sdlc.hosts.own_program import skill
from os_sdlc.hosts.roles import ROLES
from os_sdlc.model import Json
from os_sdlc.transcripts.search import home_of


class ClaudeCode:
    name = "claude"
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    agent_suffix = ".md"
    after_setup = "Start a new Claude Code session here, and type: /os-sdlc YOUR TASK"
    built_in_agents: Sequence[str] = agents.BUILT_IN
    identity_variables: Sequence[str] = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID")
    default_variables: Mapping[str, str] = settings.BASH_TIMEOUTS

    def installation(self, root: Path | None) -> Installation:
        home = Path(home_of(self.name))
        base = root / ".claude" if root else home
        ours = base / ("settings.local.json" if root else "settings.json")
        outranked = [base / "settings.json", home / "settings.json"] if root else []
        return Installation(ours, base / "skills" / "os-sdlc", base / "agents", outranked)

    def settings(self) -> Json:
        allow = settings.allow_rules([*settings.FOR_AGENTS, *settings.FOR_THE_ORCHESTRATOR])
        permissions = {"allow": allow}
        return {
            "hooks": settings.hooks(),
            "permissions": permissions,
            "env": settings.BASH_TIMEOUTS,
        }

    def files(self, installation: Installation) -> dict[Path, str]:
        launch = (
            "Call the Agent tool with the step's agent as `subagent_type`, its model if it names "
            "one, and its prompt exactly as printed, from the `[os-sdlc dispatch N]` line on."
        )
        wait = "Run `os-sdlc next-step --wait`, and again when it times out. It watches deadlines."
        files = {installation.skill / "SKILL.md": skill(launch, wait)}
        for name, role in ROLES.items():
            header = f"---\nname: {name}\ndescription: {role.description}\n---\n"
            files[installation.agents / f"{name}.md"] = f"{header}\n{role.instructions}\n"
        return files

    def agent_files(self, root: Path | None) -> list[AgentFile]:
        folders = agents.agent_folders([root] if root else [])
        return [agent for folder in folders for agent in agents.agents_in(folder)]

    def hook_findings(self, root: Path) -> Iterable[Finding]:
        return settings.hooks_turned_off(root)

    def session_findings(self) -> Iterable[Finding]:
        return ()  # its commands keep the session's own PATH and variables

    def check_not_confined(self) -> None:
        # Its sandbox may let the API through, but a host must also write its own home folder.
        if os.environ.get("SANDBOX_RUNTIME") and not os.access(Path.home(), os.W_OK):
            raise confined(self.title)

    def check_login(self, arguments: Sequence[str]) -> None:
        if '"loggedIn": false' in ask(self, "auth", "status").stdout:
            raise Problem("host_logged_out", "Claude Code is not logged in", "claude auth login")

    def check_launch(self, launch: Launch) -> None:
        launching.check(launch)

    def argv(self, launch: Launch) -> list[str]:
        return launching.argv(launch)
