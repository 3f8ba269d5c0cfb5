"""Codex's settings, files and command line."""

import json
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path

from os_sdlc.errors import Problem
from os_sdlc.hosts.host import Installation, ask
from os_sdlc.hosts.ourselves import hook_group, skill
from os_sdlc.hosts.roles import ROLES
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json, Node
from os_sdlc.transcripts.fields import text_at
from os_sdlc.transcripts.search import home_of

_EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("SubagentStart", "SubagentStop", "Stop", "Interrupt", "SessionEnd"),
)


def read_toml(path: Path) -> Json:
    """The file's tables; none if it is missing or broken, which Codex itself reports."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}


class Codex:
    name = "codex"
    title = "Codex"
    package = "@openai/codex"
    agent_suffix = ".toml"
    after_setup = (
        "Codex skips a hook in silence until you trust it, and again after any edit to it.\n"
        "Start codex here, trust the hooks under /hooks, and type: $os-sdlc YOUR TASK"
    )

    def installation(self, root: Path | None) -> Installation:
        base = root / ".codex" if root else Path(home_of(self.name))
        skills = (root or Path.home()) / ".agents" / "skills"
        return Installation(base / "hooks.json", skills / "os-sdlc", base / "agents")

    def settings(self) -> Json:
        # No permission rules: the sandbox lets our commands run, and a rule would lift it.
        return {"hooks": {event: [hook_group(self.name)] for event in _EVENTS}}

    def files(self, installation: Installation) -> dict[Path, str]:
        launch = (
            "Call `spawn_agent` with `task_name` set to `dispatch_N` for dispatch N, `fork_turns` "
            "set to `none`, the step's agent as `agent_type`, and its prompt exactly as printed. "
            "If you hit the limit on threads, use `os-sdlc next-step --limit N` from then on."
        )
        wait = "Call `wait_agent`, then run `os-sdlc next-step`. Don't end your turn."
        files = {installation.skill / "SKILL.md": skill(launch, wait)}
        for name, role in ROLES.items():
            files[installation.agents / f"{name}.toml"] = (
                f'name = "{name}"\ndescription = "{role.description}"\n'
                f'developer_instructions = """\n{role.instructions}\n"""\n'
            )
        return files

    def check_login(self, arguments: Sequence[str]) -> None:
        logged_out = "not logged in" in ask(self, "login", "status").stderr.lower()
        # `login status` knows nothing of API keys in the environment, or of other providers.
        chosen = any(
            "provider" in each or each in ("--oss", "-p", "--profile") for each in arguments
        )
        config = read_toml(Path(home_of(self.name), "config.toml"))
        chosen = chosen or config.get("model_provider", "openai") != "openai"
        if logged_out and not chosen and not os.environ.get("CODEX_API_KEY"):
            raise Problem("host_logged_out", "Codex is not logged in", "codex login")

    def argv(
        self, node: Node, directory: str, location: Location, arguments: Sequence[str]
    ) -> list[str]:
        # As a setting, not as -s, so that a person's own -s overrides it instead of clashing.
        argv = ["codex", "exec", "--json", "-c", 'sandbox_mode="workspace-write"']
        ledger_folders = {location.folder, os.path.dirname(location.address)}
        for folder in [location.folder] if location.shared else sorted(ledger_folders):
            argv += ["--add-dir", folder]
        if instructions := self._instructions(node.agent or "", directory, location):
            argv += ["-c", f"developer_instructions={json.dumps(instructions, ensure_ascii=False)}"]
        return [*argv, *([f"--model={node.model}"] if node.model else []), *arguments, "-"]

    def _instructions(self, agent: str, directory: str, location: Location) -> str:
        for root in (Path(directory), Path(location.root), None):
            if definition := read_toml(self.installation(root).agents / f"{agent}.toml"):
                return text_at(definition, "developer_instructions")
        return ROLES[agent].instructions if agent in ROLES else ""
