"""Claude Code's settings, files and command line."""

import json
from collections.abc import Sequence
from pathlib import Path

from os_sdlc.errors import Problem
from os_sdlc.hosts.host import Installation, ask
from os_sdlc.hosts.ourselves import hook_group, skill
from os_sdlc.hosts.roles import ROLES
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json, Node
from os_sdlc.transcripts.search import home_of

# Never `start`, `answer`, `resume`, `run` or `gate --`: with those, an agent could run any command
# or approve its own work.
_FOR_AGENTS = ("subagent-start", "subagent-stop", "brief", "handoff", "gate --wait")
_FOR_THE_ORCHESTRATOR = ("next-step", "status", "implementation-status", "gate --dispatch")
_HANDOFF_FILES = "Edit(//**/.os-sdlc/handoffs/**)"

# 55 minutes: at the default of two, the host would move a long check to the background.
BASH_TIMEOUTS = {"BASH_DEFAULT_TIMEOUT_MS": "3300000", "BASH_MAX_TIMEOUT_MS": "3300000"}
_EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PostToolUse", "PermissionRequest", "SubagentStart"),
    *("SubagentStop", "Stop", "StopFailure", "Interrupt", "SessionEnd"),
)


def _rules(commands: Sequence[str]) -> list[str]:
    return [*(f"Bash(os-sdlc {command}:*)" for command in commands), _HANDOFF_FILES]


class ClaudeCode:
    name = "claude"
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    agent_suffix = ".md"
    after_setup = "Start a new Claude Code session here, and type: /os-sdlc YOUR TASK"

    def installation(self, root: Path | None) -> Installation:
        home = Path(home_of(self.name))
        base = root / ".claude" if root else home
        settings = base / ("settings.local.json" if root else "settings.json")
        outranked = [base / "settings.json", home / "settings.json"] if root else []
        return Installation(settings, base / "skills" / "os-sdlc", base / "agents", outranked)

    def settings(self) -> Json:
        launches = hook_group(self.name, "Agent")
        our_commands = hook_group(self.name, "Bash", **{"if": "Bash(os-sdlc *)"})
        hooks = {
            **{event: [hook_group(self.name)] for event in _EVENTS},
            "PreToolUse": [launches, our_commands],
            "PostToolUseFailure": [launches],
            "PermissionDenied": [launches],
        }
        allow = _rules([*_FOR_AGENTS, *_FOR_THE_ORCHESTRATOR])
        return {"hooks": hooks, "permissions": {"allow": allow}, "env": BASH_TIMEOUTS}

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

    def check_login(self, arguments: Sequence[str]) -> None:
        if '"loggedIn": false' in ask(self, "auth", "status").stdout:
            raise Problem("host_logged_out", "Claude Code is not logged in", "claude auth login")

    def argv(
        self, node: Node, directory: str, location: Location, arguments: Sequence[str]
    ) -> list[str]:
        # The stop guard and `remind` then work with no `setup`. A hook given twice fires once.
        settings = {
            "hooks": self.settings()["hooks"],
            "permissions": {"allow": _rules(_FOR_AGENTS)},
        }
        argv = ["claude", "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--settings", json.dumps(settings)]
        if node.agent:
            argv.append(f"--agent={node.agent}")
            if definition := self._unseen_definition(node.agent, directory, location):
                argv += ["--agents", json.dumps({node.agent: definition})]
        return [*argv, *arguments, *([f"--model={node.model}"] if node.model else [])]

    def _unseen_definition(self, agent: str, directory: str, location: Location) -> Json | None:
        """The definition to pass, unless the host finds one: a worktree may hide the main one."""
        here, main, users = (
            self.installation(root).agents / f"{agent}.md"
            for root in (Path(directory), Path(location.root), None)
        )
        if here.is_file():
            return None
        if main.is_file():
            return _definition_in(main)
        if users.is_file() or agent not in ROLES:
            return None
        return {"description": ROLES[agent].description, "prompt": ROLES[agent].instructions}


def _definition_in(path: Path) -> Json | None:
    import yaml

    try:
        _, header, prompt = path.read_text(encoding="utf-8-sig").split("---", 2)
        fields = dict(yaml.safe_load(header))
    except (OSError, TypeError, ValueError, yaml.YAMLError):
        return None  # the host is the judge of its own files
    for key in ("tools", "disallowedTools"):
        if isinstance(fields.get(key), str):
            fields[key] = [tool.strip() for tool in fields[key].split(",")]
    return {**fields, "prompt": prompt.strip()}
