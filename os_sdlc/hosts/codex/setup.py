"""What `setup` installs for Codex, and what `doctor` checks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from os_sdlc.hosts.codex import agents, config, home, shell, trust
from os_sdlc.hosts.own_program import hook_group, skill
from os_sdlc.hosts.parts import AgentFile, Finding, Installation
from os_sdlc.hosts.roles import ROLES
from os_sdlc.model import Json

_EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("SubagentStart", "SubagentStop", "Stop", "Interrupt", "SessionEnd"),
)


class CodexSetup:
    agent_suffix = ".toml"
    after_setup = (
        "Codex skips a hook in silence until you trust it, and again after any edit to it.\n"
        "Start codex here, trust the hooks under /hooks, and type: $os-sdlc YOUR TASK"
    )
    built_in_agents: Sequence[str] = ("default", "explorer", "worker")

    def installation(self, root: Path | None) -> Installation:
        base = root / ".codex" if root else Path(home())
        skills = (root or Path.home()) / ".agents" / "skills"
        return Installation(base / "hooks.json", skills / "os-sdlc", base / "agents")

    def settings(self) -> Json:
        # No permission rules: the sandbox lets our commands run, and a rule would lift it.
        return {"hooks": {event: [hook_group("codex")] for event in _EVENTS}}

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
