"""Qwen's settings that a session would lack. They reach it as a copy of its system settings."""

import json
import os
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from os_sdlc.hosts.acp import settings_files as files
from os_sdlc.hosts.launch import Launch, restriction_lost
from os_sdlc.hosts.settings import in_main_checkout, overlaid
from os_sdlc.model import Json

_PROJECTS = ".qwen/settings.json"
_SYSTEM, _DEFAULTS = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
_FORMAT = {"$version": 4}  # without it, the host rewrites the file

# Only these: system settings may grant things that a project's may not.
_DENY, _ASK = "permissions.deny", "permissions.ask"
_ADDED_TO = (
    *(_DENY, "tools.exclude", "tools.disabled", "mcp.excluded", "mcp.allowed", "skills.disabled"),
    *("hooks.PreToolUse", "hooks.PermissionRequest", "hooks.UserPromptSubmit"),
)
_RESTRICTING = (*_ADDED_TO, _ASK, "tools.core", "tools.sandbox")
_REPLACED = (
    *("tools.core", "tools.sandbox", "tools.approvalMode", "privacy", "context.fileFiltering"),
    *("model", "fastModel", "modelProviders", "providerProtocol", "security.auth", "env"),
)
_EVERY_USE = r"(Bash|Shell|run_shell_command|(Edit|Write|Read)(_?File)?)(Tool)?(\(\**\))?"


def variables(launch: Launch) -> dict[str, str]:
    """What its environment needs. It raises if a restriction would be lost all the same."""
    here = Path(launch.directory).resolve()
    main = in_main_checkout(here)
    system = Path(os.environ.get(_SYSTEM) or f"{_FOLDER}/settings.json")
    defaults = Path(os.environ.get(_DEFAULTS) or system.with_name("system-defaults.json"))
    outer = [files.read(each) for each in (defaults, _home() / "settings.json", system)]
    seen, hidden = (_of_project(each, outer) for each in (here, main))
    files.require_ignored_alike(".qwenignore", here, main)

    asked = _asked_about([*outer, seen, hidden])
    if not (added := _lacking(hidden, seen, asked)):
        return {}
    if _is_sandboxed(launch, [*outer[:2], seen, hidden, outer[2]]):
        message = "in Qwen's sandbox, `ask` rules and settings that a worktree lacks would not hold"
        raise restriction_lost(message, f"commit {_PROJECTS}, and use `deny` in place of `ask`")
    text = json.dumps(_below(outer[2] or _FORMAT, added))
    path = files.write_privately(launch, "qwen.json", text)
    return {_SYSTEM: str(path), _DEFAULTS: str(defaults)}


def _home() -> Path:
    return Path(os.environ.get("QWEN_HOME") or "~/.qwen").expanduser()


def _of_project(directory: Path, outer: list[Json]) -> Json:
    settings = files.read(directory / _PROJECTS)
    if files.last_set(outer, "security.folderTrust.enabled") is not True:
        return settings
    trust = os.environ.get("QWEN_CODE_TRUSTED_FOLDERS_PATH") or _home() / "trustedFolders.json"
    if files.is_trusted(directory, Path(trust)):
        return settings
    for key in _RESTRICTING:
        if files.at(settings, key):
            message = f"Qwen does not trust {directory}, so it would ignore {key} in {_PROJECTS}"
            raise restriction_lost(message, f"run `qwen` in {directory}, and trust the folder")
    return {}


def _asked_about(layers: list[Json]) -> list[Any]:
    """They are to be denied: the runner can't tell which requests they cause, and would grant."""
    rules = files.gathered(layers, _ASK)
    for rule in rules:
        if re.fullmatch(_EVERY_USE, str(rule).strip(), re.IGNORECASE):
            message = f"Qwen is to ask a person before every use of {rule}, and nobody is there"
            remedy = f"narrow that rule in {_ASK} or take it out: the runner is asked in any case"
            raise restriction_lost(message, remedy)
    return rules


def _lacking(hidden: Json, seen: Json, asked: list[Any]) -> Json:
    """By dotted keys."""
    lists = {key: files.beyond(hidden, [seen], key) for key in _ADDED_TO}
    lists[_DENY] += asked
    values = {key: files.at(hidden, key) for key in _REPLACED}
    return {key: entries for key, entries in lists.items() if entries} | {
        key: value for key, value in values.items() if value not in (None, files.at(seen, key))
    }


def _is_sandboxed(launch: Launch, layers: list[Json]) -> bool:
    """A container would not have our file."""
    if variable := os.environ.get("QWEN_SANDBOX"):
        return variable.lower() not in ("0", "false")
    by_argument = any(re.fullmatch("-s|--sandbox(=true)?", each) for each in launch.arguments)
    return by_argument or bool(files.last_set(layers, "tools.sandbox"))


def _below(system: Json, added: Json) -> Json:
    """An administrator's settings still outrank the project's."""
    for key, value in added.items():
        is_a_list = key in _ADDED_TO
        whole = files.gathered([system], key) + value if is_a_list else value
        nested = reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), whole)
        system = overlaid(system, nested) if is_a_list else overlaid(nested, system)
    return system
