"""Which program plays an agent node: a host's CLI, or the person's own command."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from os_sdlc.errors import Problem
from os_sdlc.hosts.claude.host import BASH_TIMEOUTS
from os_sdlc.hosts.host import Host, host_named
from os_sdlc.hosts.ourselves import own_executable
from os_sdlc.ledger.location import Location
from os_sdlc.model import Kind, Node

# A child is an agent of its own, and must not pass for the one that started the runner.
_IDENTITIES = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID")


@dataclass
class Launcher:
    default_host: str
    agent_command: str | None
    arguments: dict[str, list[str]]  # the person's own, for each host
    _trouble: dict[str, Problem | None] = field(default_factory=dict)  # each host is asked once

    def host_of(self, node: Node) -> Host | None:
        hosted = node.kind == Kind.AGENT and not self.agent_command
        return host_named(node.host or self.default_host) if hosted else None

    def check(self, node: Node, directory: str, location: Location) -> None:
        """Raise if the node's host is missing or logged out."""
        if not (host := self.host_of(node)):
            return
        if host.name not in self._trouble:
            try:
                host.check_login(self.arguments.get(host.name, ()))
                self._trouble[host.name] = None
            except Problem as problem:
                self._trouble[host.name] = problem
        if trouble := self._trouble[host.name]:
            raise trouble.with_traceback(None)

    def argv(self, node: Node, directory: str, location: Location) -> list[str]:
        if host := self.host_of(node):
            return host.argv(node, directory, location, self.arguments.get(host.name, ()))
        return ["/bin/sh", "-c", self.agent_command or ""]


def agent_environment(base: Mapping[str, str], node: Node, location: Location) -> dict[str, str]:
    environment = {name: value for name, value in base.items() if name not in _IDENTITIES}
    if executable := own_executable():
        environment["PATH"] = f"{base.get('PATH', os.defpath)}{os.pathsep}{executable.parent}"
    return {
        **BASH_TIMEOUTS,
        **environment,
        "OS_SDLC_DB": location.address,
        "OS_SDLC_AGENT": node.agent or "",
        "OS_SDLC_HOST": node.host or "",
        "OS_SDLC_MODEL": node.model or "",
    }
