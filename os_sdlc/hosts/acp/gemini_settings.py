"""Gemini's restrictions that a session would lack. It can't be given settings from elsewhere."""

import os
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from os_sdlc.hosts.acp import settings_files as files
from os_sdlc.hosts.launch import Launch, restriction_lost, take
from os_sdlc.hosts.permissions import Grants
from os_sdlc.hosts.settings import in_main_checkout
from os_sdlc.model import Json

_PROJECTS, _POLICIES = ".gemini/settings.json", ".gemini/policies"
_FOLDER = (
    "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
)
_MODE, _ASK = "general.defaultApprovalMode", "tools.confirmationRequired"
_ADDED_TO = (
    *("tools.exclude", "mcp.excluded", "skills.disabled", "policyPaths", "adminPolicyPaths"),
    *("hooks.BeforeTool", "hooks.BeforeToolSelection", "hooks.BeforeAgent", "hooks.BeforeModel"),
)
_REPLACED = (
    *("tools.core", "tools.sandbox", "mcp.allowed", _ASK, _MODE, "security.toolSandboxing"),
    "security.environmentVariableRedaction",
)
_NEVER_GRANTED = ("web_fetch", "google_web_search", "mcp_")  # except by --allow-all


def require_restrictions(launch: Launch) -> None:
    here = Path(launch.directory).resolve()
    main = in_main_checkout(here)
    home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())
    system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{_FOLDER}/settings.json")
    defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
    outer = (Path(defaults or system.with_name("system-defaults.json")), home / _PROJECTS, system)
    loaded = [files.read(each) for each in outer]
    if trusted := _trusts(here, home, loaded):
        loaded.insert(2, files.read(here / _PROJECTS))

    for file in (here / _PROJECTS, main / _PROJECTS):
        for key in _not_in(loaded, files.read(file)):
            if not trusted:
                message = f"Gemini does not trust {here}, so it would ignore {key} in {file}"
                remedy = f"run `gemini` in {main if here.is_relative_to(main) else here.parent}"
                raise restriction_lost(message, f"{remedy}, and trust the folder")
            raise files.lacked(key, file, here)
    files.require_ignored_alike(".geminiignore", here, main)

    rules = list(_rules_in(_policy_paths(launch, home, loaded)))
    for rule in _rules_in([main / _POLICIES]):
        if rule.get("decision") != "allow" and rule not in rules:
            message = f"Gemini does not load a project's policies, such as {main / _POLICIES}"
            raise restriction_lost(message, f"copy them to {home / _POLICIES}")
    asked = [rule for rule in rules if rule.get("decision") == "ask_user"]
    for rule in (*asked, *({"toolName": tool} for tool in files.gathered(loaded, _ASK))):
        if _might_grant(launch.grants, rule):
            what = rule.get("commandPrefix") or rule.get("toolName") or "a tool"
            message = f"Gemini is to ask a person before {what}, and the runner might grant that"
            remedy = f"allow less, or deny it in place of your `ask_user` policy or {_ASK}"
            raise restriction_lost(message, remedy)


def _trusts(directory: Path, home: Path, outer: list[Json]) -> bool:
    """`--skip-trust` does not count: it is read only after the settings are."""
    told = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if told == "false" or os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
        return False
    if told == "true" or files.last_set(outer, "security.folderTrust.enabled") is False:
        return True
    named = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
    return files.is_trusted(directory, Path(named or home / ".gemini/trustedFolders.json"))


def _not_in(loaded: list[Json], settings: Json) -> Iterator[str]:
    """The keys by which `settings` restricts more than the layers loaded. The last outranks it."""
    for key in _ADDED_TO:
        if files.beyond(settings, loaded, key):
            yield key
    for key in _REPLACED:
        value = files.at(settings, key)
        restricts = value == "plan" if key == _MODE else value not in (None, False)
        if restricts and files.last_set([settings, loaded[-1]], key) != files.last_set(loaded, key):
            yield key


def _policy_paths(launch: Launch, home: Path, loaded: list[Json]) -> list[Path]:
    def named(flag: str, key: str) -> list[Path]:
        given = [each for value in take(launch.arguments, flag)[0] for each in value.split(",")]
        names = given or files.gathered(loaded, key)
        return [Path(launch.directory, os.path.expanduser(str(name))) for name in names]

    own = named("--policy", "policyPaths") or [home / _POLICIES]
    return [Path(_FOLDER, "policies"), *named("--admin-policy", "adminPolicyPaths"), *own]


def _rules_in(paths: Iterable[Path]) -> Iterator[Json]:
    for path in paths:
        for file in sorted(path.glob("*.toml")) if os.path.isdir(path) else [path]:
            try:
                rules = files.gathered([tomllib.loads(files.text_of(file))], "rule")
            except ValueError as error:
                raise files.unreadable(file, error) from None
            yield from (rule for rule in rules if isinstance(rule, dict))


def _might_grant(grants: Grants, rule: Json) -> bool:
    """The runner can't tell which requests a rule causes. One that it would refuse is honoured."""
    if "default" not in (rule.get("modes") or ["default"]):
        return False
    if grants.everything:
        return True
    if prefixes := _one_or_more(rule.get("commandPrefix")):
        granted = ("os-sdlc", "cd", *(each.typed for each in grants.rules))
        return any(a.startswith(b) or b.startswith(a) for a in granted for b in prefixes)
    tools = _one_or_more(rule.get("toolName")) or ["*"]
    return not (rule.get("mcpName") or all(tool.startswith(_NEVER_GRANTED) for tool in tools))


def _one_or_more(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each]
