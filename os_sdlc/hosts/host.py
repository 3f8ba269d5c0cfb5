"""What `setup`, `doctor` and the runner need from a host."""

import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from os_sdlc.errors import Problem
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json, Node

OK, WARNING, PROBLEM = "ok", "warning", "problem"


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


class Launch(NamedTuple):
    """A headless agent that the runner wants."""

    node: Node
    directory: str
    location: Location
    arguments: Sequence[str]  # the person's own, for this host


class Host(Protocol):
    name: str
    title: str
    package: str
    agent_suffix: str
    after_setup: str
    built_in_agents: Sequence[str]
    identity_variables: Sequence[str]  # those by which a command knows the session that ran it
    default_variables: Mapping[str, str]  # what the runner's agents get, unless the person set it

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

    def check_not_confined(self) -> None:
        """Raise if this process is in this host's sandbox, where no agent can work."""

    def check_login(self, arguments: Sequence[str]) -> None: ...

    def check_launch(self, launch: Launch) -> None:
        """Raise if the agent can't start, or would lose a restriction that the person set."""

    def argv(self, launch: Launch) -> list[str]:
        """The command line for an agent that gets its brief on stdin. It may raise likewise."""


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


def restriction_lost(message: str, remedy: str) -> Problem:
    return Problem("restriction_lost", message, remedy)


def confined(title: str) -> Problem:
    message = f"this command runs in {title}'s sandbox, where an agent of its own can't work"
    return Problem("host_sandboxed", message, "run the same command outside the sandbox")
