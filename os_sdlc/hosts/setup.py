"""Installing hooks, rules, the skill and the agents for a host, and removing them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts import merging
from os_sdlc.hosts.parts import Installation, Setup
from os_sdlc.hosts.seal import is_unedited, sealed
from os_sdlc.hosts.settings_file import SettingsFile
from os_sdlc.system import files

_THE_FILE_ITSELF = "."


class Change(NamedTuple):
    action: str  # created, updated, removed, or kept: the person's own file is in the way
    path: str


def install(setup: Setup, root: Path | None) -> list[Change]:
    """For the repository at `root`, or with None, for the user."""
    place = setup.installation(root)
    settings, ours = SettingsFile(place.settings), setup.settings()
    for path in place.outranked:
        with suppress(Problem):  # the host can't read it either
            theirs = SettingsFile(path).data.get("env", {})
            ours["env"] = {name: value for name, value in ours["env"].items() if name not in theirs}
    changes = []
    if (wanted := merging.merged(settings.data, ours)) != settings.data:
        changes.append(
            Change("updated" if settings.path.exists() else "created", str(settings.path))
        )
        if not any(map(merging.our_groups, settings.data.get("hooks", {}).values())):
            _note_what_was_there(place, settings, merging.already_there(settings.data, ours))
        settings.write(wanted)
    own_agents = {
        place.agents / f"{agent.name}{setup.agent_suffix}": agent.path
        for agent in reversed(setup.agent_files(root))
        if not is_unedited(agent.path)
    }
    for path, text in setup.files(place).items():
        content = sealed(path, text)
        if path.exists() and not is_unedited(path):
            changes.append(Change("kept", str(path)))
        elif path in own_agents:  # ours would be taken in its place
            changes += [_delete(path)] if path.exists() else []
            changes.append(Change("kept", str(own_agents[path])))
        elif not path.exists() or path.read_bytes() != content:
            changes.append(Change("updated" if path.exists() else "created", str(path)))
            files.replace(path, content)
    return changes


def remove(setup: Setup, root: Path | None) -> list[Change]:
    place = setup.installation(root)
    settings = SettingsFile(place.settings)
    receipt = _receipt(place)
    theirs = json.loads(receipt.read_bytes()) if receipt.exists() else []
    changes = []
    if (rest := merging.unmerged(settings.data, setup.settings(), theirs)) != settings.data:
        if rest or _THE_FILE_ITSELF in theirs or settings.path.is_symlink():
            settings.write(rest)
            changes.append(Change("updated", str(settings.path)))
        else:
            changes.append(_delete(settings.path))
    receipt.unlink(missing_ok=True)
    for path in filter(Path.exists, setup.files(place)):
        changes.append(_delete(path) if is_unedited(path) else Change("kept", str(path)))
    if changes:
        for folder in (place.skill, *place.skill.parents[:2], place.agents, place.agents.parent):
            with suppress(OSError):
                folder.rmdir()  # only if it is empty
    return changes


def _receipt(place: Installation) -> Path:
    return place.skill / "found-at-setup.json"


def _note_what_was_there(place: Installation, settings: SettingsFile, found: list[str]) -> None:
    if settings.path.exists() and not settings.data:
        found = [_THE_FILE_ITSELF]
    if found:
        files.replace(_receipt(place), json.dumps(found).encode())


def _delete(path: Path) -> Change:
    path.unlink()
    return Change("removed", str(path))
