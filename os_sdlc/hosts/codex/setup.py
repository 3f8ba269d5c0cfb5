"""What `setup` installs for Codex, and what `doctor` checks.

Only Codex knows how it fingerprints the hooks that it trusts, so we ask its app server.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from os_sdlc.hosts.codex import agents, config, home, sandbox
from os_sdlc.hosts.codex.config import answer_to
from os_sdlc.hosts.own_program import hook_group, skill
from os_sdlc.hosts.permissions import ROLES
from os_sdlc.hosts.settings import is_our_hook
from os_sdlc.hosts.setup import OK, PROBLEM, WARNING, AgentFile, Finding, Installation
from os_sdlc.model import Json

_EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("SubagentStart", "SubagentStop", "Stop", "Interrupt", "SessionEnd"),
)


def loaded_hooks() -> list[Json] | None:
    """The hooks that Codex loads here, each with its `trustStatus`. None if it won't say."""
    with suppress(LookupError, TypeError):
        places = answer_to("hooks/list", {})["result"]["data"]
        return [hook for place in places for hook in place["hooks"]]
    return None


def trust_finding() -> Finding:
    check, remedy = "codex trust", "start codex here, trust the folder, and review /hooks"
    if (loaded := loaded_hooks()) is None:
        return Finding(check, WARNING, "Codex did not say which hooks it trusts", remedy)
    if not (ours := list(filter(is_our_hook, loaded))):
        message = "Codex loads none of the hooks: the folder is untrusted, or features.hooks is off"
        return Finding(check, PROBLEM, message, remedy)
    trusted = ("trusted", "managed")
    skipped = [
        each for each in ours if each.get("trustStatus") not in trusted or not each.get("enabled")
    ]
    if skipped:
        message = f"Codex skips {len(skipped)} of {len(ours)} hooks: untrusted, edited or disabled"
        return Finding(check, PROBLEM, message, remedy)
    return Finding(check, OK, f"all {len(ours)} hooks are trusted")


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
        return [trust_finding()]

    def session_findings(self) -> Iterable[Finding]:
        return sandbox.session_findings()
