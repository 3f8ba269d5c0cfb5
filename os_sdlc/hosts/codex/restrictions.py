"""Adding an agent's settings and our grant to the person's, without widening anything."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from os_sdlc.hosts.codex.agents import MANNER
from os_sdlc.hosts.codex.config import Layer
from os_sdlc.hosts.launch import restriction_lost
from os_sdlc.model import Json

READ_ONLY, WORKSPACE, FULL_ACCESS = "read-only", "workspace-write", "danger-full-access"
SANDBOX_KEYS = ("sandbox_mode", "default_permissions")
_BUILT_IN_PROFILES = {
    ":read-only": READ_ONLY,
    ":workspace": WORKSPACE,
    ":danger-full-access": FULL_ACCESS,
}
_NARROWEST_FIRST: dict[str, Sequence[object]] = {
    "approval_policy": ("untrusted", "never", "on-request", "on-failure"),
    "approvals_reviewer": ("user", "auto_review"),
    "web_search": ("disabled", "cached", "indexed", "live"),
    "inherit": ("none", "core", "all"),
    "exclude_slash_tmp": (True, False),
    "exclude_tmpdir_env_var": (True, False),
}


class Sandbox(NamedTuple):
    """A sandbox mode or a permission profile, and who chose it."""

    key: str
    value: str
    source: str

    @property
    def mode(self) -> str | None:
        """None for a profile of the person's own, which may allow and deny anything."""
        return self.value if self.key == "sandbox_mode" else _BUILT_IN_PROFILES.get(self.value)


def sandbox_of(layers: Sequence[Layer]) -> Sandbox | None:
    """What the first layer to choose one chose."""
    for layer in layers:
        for key in reversed(SANDBOX_KEYS):
            if key in layer.settings:
                return Sandbox(key, str(layer.settings[key]), str(layer))
    return None


def narrowest(choices: Sequence[Sandbox]) -> Sandbox:
    """Of equals, the first."""
    strict = [each for each in choices if each.mode not in (WORKSPACE, FULL_ACCESS)]
    # Codex takes one or the other, and even read-only would let it read what a profile denies.
    for other in strict[1:]:
        if (other.mode or other.value) != (strict[0].mode or strict[0].value):
            first = strict[0]
            message = (
                f"{first.source} sets {first.key} to {first.value}, and {other.source} sets "
                f"{other.key} to {other.value}; Codex can apply only one"
            )
            remedy = f"take {other.key} out of {other.source}, or give both the same value"
            raise restriction_lost(message, remedy)
    return (strict or [each for each in choices if each.mode == WORKSPACE] or choices)[0]


def narrowed(agent: Layer, persons: Json) -> Json:
    """The agent's settings, less its sandbox. Where the person set one too, the narrower one."""
    return {
        key: value if key in MANNER else _narrower([key], value, persons.get(key), agent)
        for key, value in agent.settings.items()
        if key not in SANDBOX_KEYS
    }


def _narrower(keys: list[str], agents: Any, persons: Any, agent: Layer) -> Any:
    if persons is None or persons == agents or keys[0].startswith("model_"):
        return agents
    if isinstance(agents, dict) and isinstance(persons, dict):
        return {
            key: _narrower([*keys, key], value, persons.get(key), agent)
            for key, value in agents.items()
        }
    if isinstance(agents, list) and isinstance(persons, list):
        if keys[-1] in ("disabled_tools", "exclude"):
            return persons + [each for each in agents if each not in persons]
        if keys[-1] in ("enabled_tools", "writable_roots"):
            return [each for each in agents if each in persons]
    order = _NARROWEST_FIRST.get(keys[-1], (False, True))
    if agents in order and persons in order:
        return min(agents, persons, key=order.index)
    name = ".".join(keys)
    message = f"{agent} and your Codex settings both set {name}, and either may be a restriction"
    raise restriction_lost(message, f"take {name} out of {agent}, or give both the same value")
