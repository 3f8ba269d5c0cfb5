"""Installing hooks, rules, the skill and the agents for a host, and removing them."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from os_sdlc.errors import Problem
from os_sdlc.hosts.settings import (
    SettingsFile,
    already_there,
    our_groups,
    replace_file,
    with_ours,
    without_ours,
)
from os_sdlc.model import Json

OK, WARNING, PROBLEM = "ok", "warning", "problem"

_SEAL = r"\n.*os-sdlc setup wrote this file \((\w+)\).*\n\Z"

_THE_FILE_ITSELF = "."


class Finding(NamedTuple):
    """What one of `doctor`'s checks found."""

    check: str
    status: str
    message: str
    remedy: str | None = None


class Installation(NamedTuple):
    """Where a host reads our things, for one repository or for the user."""

    settings: Path
    skill: Path
    agents: Path
    outranked: Sequence[Path] = ()  # settings files that `settings` overrides


class AgentFile(NamedTuple):
    name: str  # what the host calls the agent, which need not be the file's name
    path: Path


class Setup(Protocol):
    """For `setup` and `doctor`."""

    agent_suffix: str
    after_setup: str
    built_in_agents: Sequence[str]

    def installation(self, root: Path | None) -> Installation:
        """For the repository at `root`, or with None, for the user."""

    def settings(self) -> Json:
        """The `hooks`, `permissions` and `env` that we want."""

    def files(self, installation: Installation) -> dict[Path, str]: ...

    def agent_files(self, root: Path | None) -> list[AgentFile]:
        """The agents that a session at `root` has, or with None, that the user has everywhere."""

    def hook_findings(self, root: Path) -> Iterable[Finding]:
        """Whether the host will run the hooks that are configured."""

    def session_findings(self) -> Iterable[Finding]:
        """What would keep a session that the person starts from reaching us."""


def sealed(path: Path, text: str) -> bytes:
    note = f"os-sdlc setup wrote this file ({_digest(text)}), and leaves it alone once edited."
    comment = f"<!-- {note} -->" if path.suffix == ".md" else f"# {note}"
    return f"{text}\n{comment}\n".encode()


def is_unedited(path: Path) -> bool:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    seal = re.search(_SEAL, text)
    return seal is not None and seal[1] == _digest(text[: seal.start()])


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]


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
    if (wanted := with_ours(settings.data, ours)) != settings.data:
        changes.append(
            Change("updated" if settings.path.exists() else "created", str(settings.path))
        )
        if not any(map(our_groups, settings.data.get("hooks", {}).values())):
            _note_what_was_there(place, settings, already_there(settings.data, ours))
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
            replace_file(path, content)
    return changes


def remove(setup: Setup, root: Path | None) -> list[Change]:
    place = setup.installation(root)
    settings = SettingsFile(place.settings)
    receipt = _receipt(place)
    theirs = json.loads(receipt.read_bytes()) if receipt.exists() else []
    changes = []
    if (rest := without_ours(settings.data, setup.settings(), theirs)) != settings.data:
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
        replace_file(_receipt(place), json.dumps(found).encode())


def _delete(path: Path) -> Change:
    path.unlink()
    return Change("removed", str(path))
