"""Claude Code's settings: those that we want, and the person's that bear on them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from os_sdlc.errors import Problem
from os_sdlc.hosts.claude import home
from os_sdlc.hosts.own_program import hook_group
from os_sdlc.hosts.permissions import THROUGH_A_GATE, Grants
from os_sdlc.hosts.records import part
from os_sdlc.hosts.settings import SettingsFile, files_under, in_main_checkout, is_copy
from os_sdlc.hosts.setup import PROBLEM, Finding
from os_sdlc.model import Json

MANAGED_FOLDERS = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))

FOR_THE_ORCHESTRATOR = (
    *("next-step", "status", "report", "implementation-status", "logs", "gate --dispatch"),
)
_HANDOFF_FILES = "Edit(//**/.os-sdlc/handoffs/**)"
OWN_SETTINGS = (".claude/settings.json", ".claude/settings.local.json", ".claude/agents")
_TOOLS_THAT_ASK = (
    "Bash",
    "Read",
    "Edit",
    "Write",
    "NotebookEdit",
    "WebFetch",
    "WebSearch",
    "Skill",
)

_EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("PostToolUseFailure", "SubagentStart", "SubagentStop", "Stop", "StopFailure", "Interrupt"),
    "SessionEnd",
)
# Modes in which an agent may do only what a rule allows, or less.
STRICT_MODES = ("plan", "dontAsk")
_RESTRICTING_PERMISSIONS = ("deny", "ask", "disableBypassPermissionsMode", "disableAutoMode")


def allow_rules(commands: Sequence[str]) -> list[str]:
    spellings = dict.fromkeys([*commands, *map(_with_underscores, commands)])
    return [*(f"Bash(os-sdlc {command}:*)" for command in spellings), _HANDOFF_FILES]


def granted_rules(grants: Grants) -> list[str]:
    """Rules, and not a mode that skips permissions: root may not use that, nor may a policy."""
    if grants.everything:
        return list(_TOOLS_THAT_ASK)
    commands = dict.fromkeys(text for rule in grants.rules for text in (rule.typed, str(rule)))
    gate = " ".join(THROUGH_A_GATE)
    return [f"Bash({text})" for each in commands for text in (each, f"{gate} {each}")]


def _with_underscores(command: str) -> str:
    name, space, flag = command.partition(" ")
    return name.replace("-", "_") + space + flag


def hooks() -> Json:
    return {
        **{event: [hook_group("claude")] for event in _EVENTS},
        "PermissionDenied": [hook_group("claude", "Agent")],
    }


def hidden_restrictions(directory: Path) -> Json:
    """What the main checkout's shared settings forbid, and a worktree's copy of them does not.

    The host reads `settings.local.json` from the main checkout, but `settings.json` only from here.
    """
    here, main = (
        each / ".claude/settings.json" for each in (directory, in_main_checkout(directory))
    )
    if not main.is_file() or is_copy(here, main):
        return {}
    hidden, seen = SettingsFile(main).data, SettingsFile(here).data
    permissions = {
        name: value
        for name, value in part(hidden, "permissions").items()
        if name in _RESTRICTING_PERMISSIONS or (name == "defaultMode" and value in STRICT_MODES)
        if value and value != part(seen, "permissions").get(name)
    }
    guards = part(hidden, "hooks").get("PreToolUse", [])
    found = {"permissions": permissions, "hooks": {"PreToolUse": guards}}
    if part(hidden, "sandbox").get("enabled") and hidden["sandbox"] != seen.get("sandbox"):
        found["sandbox"] = hidden["sandbox"]
    return found


def as_pattern(path: Path) -> str:
    """A whole path, as a rule names it."""
    return "/" + re.sub(r"[][*?]", r"\\\g<0>", os.path.abspath(path))


def anchored(settings: Json, folder: Path) -> Json:
    """The same settings for a file elsewhere: some paths begin at their own file's folder."""

    def whole_rule(rule: Any) -> Any:
        found = isinstance(rule, str) and re.fullmatch(r"(Read|Edit|Write)\((/(?!/).*)\)", rule)
        return f"{found[1]}({as_pattern(folder)}{found[2]})" if found else rule

    def whole_path(path: Any) -> Any:
        is_relative = isinstance(path, str) and not path.startswith(("/", "~"))
        return os.path.abspath(folder / path) if is_relative else path

    result = deepcopy(settings)
    rules, paths = part(result, "permissions"), part(part(result, "sandbox"), "filesystem")
    for section, whole in ((rules, whole_rule), (paths, whole_path)):
        for name, value in section.items():
            if isinstance(value, list):
                section[name] = list(map(whole, value))
    return result


def joined(lower: Any, upper: Any) -> Any:
    """Objects are merged and lists added up, as between the host's own files."""
    if isinstance(lower, dict) and isinstance(upper, dict):
        return lower | {key: joined(lower.get(key), value) for key, value in upper.items()}
    return lower + upper if isinstance(lower, list) and isinstance(upper, list) else upper


def hooks_turned_off(root: Path) -> Iterator[Finding]:
    managed = [
        file
        for folder in MANAGED_FOLDERS
        for file in (
            *reversed(files_under(folder / "managed-settings.d", ".json")),
            folder / "managed-settings.json",
        )
    ]
    persons = [
        root / ".claude/settings.local.json",
        root / ".claude/settings.json",
        Path(home(), "settings.json"),
    ]
    for key, files in (("disableAllHooks", managed + persons), ("allowManagedHooksOnly", managed)):
        file, value = next(_values_of(key, files), (None, False))
        if value is True:
            message = f"{key} is set in {file}, so none of them runs"
            yield Finding("claude hooks", PROBLEM, message, f"take {key} out of {file}")


def _values_of(key: str, files: Sequence[Path]) -> Iterator[tuple[Path, object]]:
    for file in files:
        with suppress(Problem, KeyError):
            yield file, SettingsFile(file).data[key]
