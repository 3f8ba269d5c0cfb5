"""Codex's agent files. `codex exec` can't play an agent, so we hand it the file's settings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from os_sdlc.errors import Problem
from os_sdlc.hosts.codex import config
from os_sdlc.hosts.codex.config import PROJECT, Layer
from os_sdlc.hosts.launch import restriction_lost
from os_sdlc.hosts.permissions import ROLES
from os_sdlc.hosts.records import part, text_at
from os_sdlc.hosts.settings import files_under
from os_sdlc.hosts.setup import AgentFile, is_unedited
from os_sdlc.model import Json

AGENT = "agent"
_NOT_SETTINGS = ("name", "description", "nickname_candidates")
# These say how an agent thinks and writes. Any other setting may bear on what it can do.
MANNER = (
    *("developer_instructions", "model", "model_reasoning_effort", "model_reasoning_summary"),
    *("model_verbosity", "personality", "service_tier"),
)


def agents_in(layer: Layer) -> Iterator[AgentFile]:
    """Those that its `[agents.NAME]` tables declare, and those in the folder beside it."""
    folder = layer.file.parent if layer.file else Path()
    declared = part(layer.settings, "agents")
    for name in declared:
        if file := text_at(part(declared, name), "config_file"):
            path = folder / Path(file).expanduser()
            yield AgentFile(_name_in(path) or name, path)
    if layer.file:
        for path in files_under(folder / "agents", ".toml"):
            yield AgentFile(_name_in(path) or path.stem, path)


def _name_in(path: Path) -> str:
    try:
        return text_at(config.read_toml(path), "name").strip()
    except Problem:
        # A broken file must stop the node that names its agent, and no other.
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
        found = re.search(r"""(?m)^\s*name\s*=\s*["']\s*([^"'\s]+)""", text)
        return found[1] if found else ""


def definition_of(name: str | None, layers: Sequence[Layer]) -> Layer:
    """The person's own agent of that name, or else the bundled role."""
    for layer in layers:
        for agent in agents_in(layer):
            if agent.name == name and not is_unedited(agent.path):
                return _definition_in(agent.path, trusted=layer.loaded or layer.kind != PROJECT)
    role = ROLES.get(name or "")
    return Layer(AGENT, {"developer_instructions": role.instructions} if role else {})


def _definition_in(path: Path, *, trusted: bool) -> Layer:
    if not path.is_file():
        message = f"an agent's config_file, {path}, is missing"
        raise Problem("bad_settings", message, f"write {path}")
    settings: Json = {
        key: str(path.parent / Path(value).expanduser()) if key.endswith("_file") else value
        for key, value in config.read_toml(path).items()
        if key not in _NOT_SETTINGS
    }
    # In our profile they would be trusted, and an MCP server, for one, runs outside the sandbox.
    if not trusted and (others := sorted(settings.keys() - {*MANNER, "sandbox_mode"})):
        message = f"{path} sets {', '.join(others)}, but Codex does not trust this project"
        raise restriction_lost(message, "start codex in the repository, and trust the folder")
    return Layer(AGENT, settings, path)
