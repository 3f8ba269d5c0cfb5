"""What `setup`, `doctor` and the runner need from a host."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from os_sdlc.errors import Problem
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json, Node

_EXHAUSTED = r"(?i)\b429\b|rate.?limit|quota|usage limit|hit your .{0,20}limit|credit balance"


class Installation(NamedTuple):
    """Where a host reads our things, for one repository or for the user."""

    settings: Path
    skill: Path
    agents: Path


class Report(NamedTuple):
    """How a headless agent says that it ended."""

    message: str = ""
    error: str | None = None
    usage: Usage = Usage()

    @property
    def exhausted(self) -> bool:
        return bool(re.search(_EXHAUSTED, self.error or ""))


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

    def report(self, output: str) -> Report: ...


def host_named(name: str) -> Host:
    if name == "codex":
        from os_sdlc.hosts.codex.host import Codex

        return Codex()
    from os_sdlc.hosts.claude.host import ClaudeCode

    return ClaudeCode()


@cache
def own_executable() -> Path | None:
    """The `os-sdlc` script of this very installation."""
    beside_us = [Path(sys.argv[0]).absolute().parent, Path(sysconfig.get_path("scripts"))]
    return next((path for folder in beside_us if (path := folder / "os-sdlc").is_file()), None)


def hook_group(host: str, matcher: str | None = None, **options: object) -> Json:
    # A whole path, because a hook gets the host's PATH, which may lack a virtual environment.
    program = [str(path)] if (path := own_executable()) else [sys.executable, "-m", "os_sdlc"]
    hook = {"type": "command", "command": shlex.join([*program, "hook", host]), **options}
    return {"matcher": matcher, "hooks": [hook]} if matcher else {"hooks": [hook]}


def skill(launch: str, wait: str) -> str:
    template = Path(__file__).with_name("skill.md").read_text(encoding="utf-8")
    return template.format(launch=launch, wait=wait)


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


def json_lines(output: str) -> Iterator[Json]:
    for line in output.split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def total(record: Json, *keys: str) -> int | None:
    """The sum of the counts that the record has."""
    counts = [count for key in keys if isinstance(count := record.get(key), int)]
    return sum(counts) if counts else None
