"""Giving Codex the person's settings where `ps` does not show them: in a profile of our own.

A profile outranks the user's `config.toml`, but only `-c` outranks a project's.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.codex import config, home
from os_sdlc.hosts.codex.agents import MANNER
from os_sdlc.hosts.codex.config import ARGUMENTS, PROFILE_SUFFIX, PROJECT, Layer, combined
from os_sdlc.hosts.codex.sandbox import SANDBOX_KEYS
from os_sdlc.hosts.launch import private_file, restriction_lost, take
from os_sdlc.hosts.records import part
from os_sdlc.hosts.settings import overlaid
from os_sdlc.model import Json

_INSTRUCTIONS = "developer_instructions"
# These hold one of Codex's own words, or the names of models, tools, variables or folders.
_NEVER_SECRET = {
    *MANNER,
    *("approval_policy", "approvals_reviewer", "web_search", "inherit", "extends", "PATH"),
    *("model_provider", "disabled_tools", "enabled_tools", "exclude", "writable_roots"),
    *(":slash_tmp", ":tmpdir"),
} - {_INSTRUCTIONS}
_PATH_ENDINGS = ("_file", "_dir", "_home", "_json")


class Handover(NamedTuple):
    arguments: list[str]
    shown: Json  # what must go on the command line after all
    instructions: str  # what must go in the prompt


def handed_over(
    settings: Json, seen: Sequence[Layer], arguments: Sequence[str], directory: Path
) -> Handover:
    """For `settings`, and for the person's `-c` arguments, which `host_args` may have given."""
    assignments, others = take(arguments, "-c", "--config")
    # Codex trusts a hook by where it is defined, so none may move.
    others += (f"--config={each}" for each in assignments if "hooks" in config.from_option(each))
    given = combined([each for each in seen if each.kind == ARGUMENTS])
    given = {key: value for key, value in given.items() if key not in ("hooks", *SANDBOX_KEYS)}
    given = _with_whole_paths(given, directory)
    settings = overlaid(given, settings)
    project = combined([each for each in seen if each.kind == PROJECT])
    if "--ignore-user-config" in arguments:
        shown, why = settings, "--ignore-user-config hides every profile"
    else:
        shown, why = _contradicted(settings, project), "the project's config.toml sets it too"
        others = _with_our_profile(settings, others)
    instructions = str(shown.pop(_INSTRUCTIONS, "")).removeprefix(project.get(_INSTRUCTIONS, ""))
    for name in _maybe_secret(shown, given):
        message = f"Codex would take {name} only on its command line, which all can read: {why}"
        raise restriction_lost(message, f"set {name} in one place, which Codex itself reads")
    return Handover(others, shown, instructions.strip())


def _with_our_profile(settings: Json, arguments: list[str]) -> list[str]:
    """Codex takes one profile, so ours also holds the person's."""
    if not settings:
        return arguments
    names, others = take(arguments, "-p", "--profile")
    if names:
        file = Path(home(), names[-1] + PROFILE_SUFFIX)
        if not file.is_file():
            raise Problem("bad_settings", f"the profile {file} is missing", f"write {file}")
        theirs = config.read_toml(file)
        if part(theirs, "hooks").keys() - {"state"}:
            message = f"Codex would not trust the hooks of {file} in the runner's copy of it"
            raise restriction_lost(message, f"move them to {file.with_name('hooks.json')}")
        settings = overlaid(theirs, settings)
    ours = private_file(Path(home()), PROFILE_SUFFIX, config.as_toml(settings))
    return [*others, f"--profile={ours.name.removesuffix(PROFILE_SUFFIX)}"]


def _with_whole_paths(given: Json, directory: Path) -> Json:
    """In an argument, a path begins at the directory. In a file, it would begin at the file."""

    def whole(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _with_whole_paths(value, directory)
        is_a_path = isinstance(value, str) and key.endswith(_PATH_ENDINGS)
        return str(directory / os.path.expanduser(value)) if is_a_path else value

    servers = ("mcp_servers", "model_providers", "shell_environment_policy")  # the keys are free
    return {key: value if key in servers else whole(key, value) for key, value in given.items()}


def _contradicted(settings: Json, project: Json) -> Json:
    found = {}
    for key in settings.keys() & project.keys():
        if isinstance(settings[key], dict) and isinstance(project[key], dict):
            if inner := _contradicted(settings[key], project[key]):
                found[key] = inner
        elif settings[key] != project[key]:
            found[key] = settings[key]
    return found


def _maybe_secret(shown: Json, given: Json) -> Iterator[str]:
    """The keys of the texts among them, but for those that the person put on a command line."""
    for key, value in shown.items():
        if isinstance(value, dict):
            yield from (f"{key}.{name}" for name in _maybe_secret(value, part(given, key)))
        elif isinstance(value, str | list) and key not in _NEVER_SECRET and value != given.get(key):
            yield key
