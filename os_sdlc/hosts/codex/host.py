"""Codex, as `setup`, `doctor` and the runner see it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from os_sdlc.errors import Problem
from os_sdlc.hosts.codex import agents, config, shell, trust
from os_sdlc.hosts.codex import launch as launching
from os_sdlc.hosts.host import AgentFile, Finding, Installation, Launch, ask, confined
from os_sdlc.hosts.own_program import hook_group, skill
from os_sdlc.hosts.roles import ROLES
from os_sdlc.model import Json
from os_sdlc.transcripts.search import home_of

_EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("SubagentStart", "SubagentStop", "Stop", "Interrupt", "SessionEnd"),
)


class Codex:
    name = "codex"
    title = "Codex"
    package = "@openai/codex"
    agent_suffix = ".toml"
    after_setup = (
        "Codex skips a hook in silence until you trust it, and again after any edit to it.\n"
        "Start codex here, trust the hooks under /hooks, and type: $os-sdlc YOUR TASK"
    )
    built_in_agents: Sequence[str] = ("default", "explorer", "worker")
    identity_variables: Sequence[str] = ("CODEX_THREAD_ID", "CODEX_SESSION_ID")
    default_variables: Mapping[str, str] = {}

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

    def agent_files(self, root: Path | None) -> list[AgentFile]:
        return [each for layer in config.layers_in_files(root) for each in agents.agents_in(layer)]

    def hook_findings(self, root: Path) -> Iterable[Finding]:
        return [trust.finding()]

    def session_findings(self) -> Iterable[Finding]:
        return shell.session_findings()

    def check_not_confined(self) -> None:
        if os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
            raise confined(self.title)

    def check_login(self, arguments: Sequence[str]) -> None:
        if "not logged in" not in ask(self, "login", "status").stderr.lower():
            return
        # `login status` knows nothing of API keys in the environment, or of other providers.
        settings = config.combined(config.persons_layers(Path.cwd(), arguments))
        elsewhere = settings.get("model_provider", "openai") != "openai" or "--oss" in arguments
        if not elsewhere and not os.environ.get("CODEX_API_KEY"):
            raise Problem("host_logged_out", "Codex is not logged in", "codex login")

    def check_launch(self, launch: Launch) -> None:
        launching.argv(launch)

    def argv(self, launch: Launch) -> list[str]:
        return launching.argv(launch)
