"""What `setup` installs for Claude Code, and what `doctor` checks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from os_sdlc.hosts.bounds import CONFIG, MAPS
from os_sdlc.hosts.claude import BASH_TIMEOUTS, agents, home, settings
from os_sdlc.hosts.own_program import skill
from os_sdlc.hosts.permissions import FOR_AGENTS, ROLES
from os_sdlc.hosts.setup import AgentFile, Finding, Installation
from os_sdlc.model import Json


class ClaudeSetup:
    agent_suffix = ".md"
    after_setup = "Start a new Claude Code session here, and type: /os-sdlc YOUR TASK"
    built_in_agents: Sequence[str] = agents.BUILT_IN

    def installation(self, root: Path | None) -> Installation:
        users = Path(home())
        base = root / ".claude" if root else users
        ours = base / ("settings.local.json" if root else "settings.json")
        outranked = [base / "settings.json", users / "settings.json"] if root else []
        return Installation(ours, base / "skills" / "os-sdlc", base / "agents", outranked)

    def settings(self) -> Json:
        allow = settings.allow_rules([*FOR_AGENTS, *settings.FOR_THE_ORCHESTRATOR])
        # Not `deny`: these rules also bind the person's own session, which may be told to edit one.
        asking = [f"Edit(//**/{name})" for name in (f"{MAPS}/**", CONFIG)]
        permissions = {"allow": allow, "ask": asking}
        return {
            "hooks": settings.hooks(),
            "permissions": permissions,
            "env": BASH_TIMEOUTS,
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
