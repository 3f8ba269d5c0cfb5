"""Putting our part into a host's settings, and taking it out again. Values in, a value out."""

import re
from collections.abc import Collection
from copy import deepcopy
from typing import Any

from os_sdlc.model import Json


def is_our_hook(hook: Any) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    program = r"('[^']*/os-sdlc'|(\S*/)?os-sdlc|('[^']*'|\S+) -m os_sdlc)"
    return isinstance(command, str) and bool(re.fullmatch(rf"{program} hook [\w-]+", command))


def our_groups(groups: list[Json]) -> list[Json]:
    return [group for group in groups if any(map(is_our_hook, group.get("hooks", [])))]


def _without_our_hooks(groups: list[Json]) -> list[Json]:
    kept = []
    for group in groups:
        others = [hook for hook in group.get("hooks", []) if not is_our_hook(hook)]
        if not our_groups([group]):
            kept.append(group)
        elif others:
            kept.append({**group, "hooks": others})
    return kept


def merged(settings: Json, ours: Json) -> Json:
    result = deepcopy(settings)
    hooks = result.setdefault("hooks", {})
    for event, wanted in ours["hooks"].items():
        # A correct hook is not moved: a host may remember its trust in a hook by its position.
        if our_groups(hooks.get(event, [])) != wanted:
            hooks[event] = _without_our_hooks(hooks.get(event, [])) + wanted
    for rule in _rules(ours):
        if rule not in result.setdefault("permissions", {}).setdefault("allow", []):
            result["permissions"]["allow"].append(rule)
    for name, value in ours.get("env", {}).items():
        result.setdefault("env", {}).setdefault(name, value)
    return result


def already_there(settings: Json, ours: Json) -> list[str]:
    """The person's empty sections, and their rules that equal ours. `unmerged` must keep both."""
    sections = {**settings, **settings.get("hooks", {}), **settings.get("permissions", {})}
    empty = [name for name, value in sections.items() if value in ({}, [])]
    return empty + [rule for rule in _rules(ours) if rule in _rules(settings)]


def unmerged(settings: Json, ours: Json, keep: Collection[str]) -> Json:
    def put(section: Json, name: str, remaining: Collection[Any]) -> None:
        if name in section and section[name] != remaining:
            section[name] = remaining
            if not remaining and name not in keep:
                del section[name]

    result = dict(settings)
    hooks, permissions = dict(settings.get("hooks", {})), dict(settings.get("permissions", {}))
    for event in list(hooks):
        put(hooks, event, _without_our_hooks(hooks[event]))
    put(result, "hooks", hooks)
    theirs = [rule for rule in _rules(settings) if rule in keep or rule not in _rules(ours)]
    put(permissions, "allow", theirs)
    put(result, "permissions", permissions)
    variables = settings.get("env", {}).items()
    put(result, "env", dict(each for each in variables if each not in ours.get("env", {}).items()))
    return result


def _rules(settings: Json) -> list[Any]:
    return list(settings.get("permissions", {}).get("allow", []))
