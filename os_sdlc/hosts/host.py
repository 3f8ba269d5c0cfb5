"""What `setup`, `doctor` and the runner need from a host."""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from os_sdlc.errors import Problem
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json, Node


class Installation(NamedTuple):
    """Where a host reads our things, for one repository or for the user."""

    settings: Path
    skill: Path
    agents: Path
    outranked: Sequence[Path] = ()  # settings files that `settings` overrides


class Host(Protocol):
    name: str
    title: str
    package: str
    agent_suffix: str
    after_setup: str

    def installation(self, root: Path | None) -> Installation:
        """For the repository at `root`, or with None, for the user."""

    def settings(self) -> Json:
        """The `hooks`, `permissions` and `env` that we want."""

    def files(self, installation: Installation) -> dict[Path, str]: ...

    def check_login(self, arguments: Sequence[str]) -> None: ...

    def argv(
        self, node: Node, directory: str, location: Location, arguments: Sequence[str]
    ) -> list[str]:
        """The command line for a headless agent that gets its brief on stdin."""


def host_named(name: str) -> Host:
    if name == "codex":
        from os_sdlc.hosts.codex.host import Codex

        return Codex()
    from os_sdlc.hosts.claude.host import ClaudeCode

    return ClaudeCode()


def ask(host: Host, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run one of the host's quick commands."""
    if not shutil.which(host.name):
        message = f"{host.title} is not installed: `{host.name}` is not on PATH"
        raise Problem("host_missing", message, f"npm install -g {host.package}")
    command = [host.name, *arguments]
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        message = f"`{shlex.join(command)}` did not work: {error}"
        raise Problem("host_missing", message, f"npm install -g {host.package}") from None
