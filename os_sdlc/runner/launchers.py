"""Which program plays an agent node: a host's CLI, or the person's own command."""

import math
import os
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.host import Host, Launch, host_named
from os_sdlc.hosts.own_program import agents_path
from os_sdlc.ledger.location import Location
from os_sdlc.model import HOSTS, Node, Worker
from os_sdlc.runner import agent_command
from os_sdlc.workflow.kinds import kind_of

# The runner asks at every tick. After this long, it sees that a person has mended or broken a file.
_RECHECK_SECONDS = 30


class _Checked(NamedTuple):
    problem: Problem | None
    good_until: float


@dataclass
class Launcher:
    default_host: str
    agent_command: str | None
    arguments: dict[str, list[str]]  # the person's own, for each host
    _checked: dict[Hashable, _Checked] = field(default_factory=dict)

    def host_of(self, node: Node) -> Host | None:
        hosted = kind_of(node).worker == Worker.AGENT and not self.agent_command
        return host_named(node.host or self.default_host) if hosted else None

    def check(self, node: Node, directory: str, location: Location) -> None:
        """Raise if its agent can't start, or would lose one of the person's restrictions."""
        if host := self.host_of(node):
            launch = self._launch(host, node, directory, location)
            self._remember(host.name, partial(_check_host, host, launch), passes_for=math.inf)
            self._remember((host.name, node.agent, directory), partial(host.check_launch, launch))
        elif self.agent_command and kind_of(node).worker == Worker.AGENT:
            self._remember(directory, partial(agent_command.check, directory, self.agent_command))

    def argv(self, node: Node, directory: str, location: Location) -> list[str]:
        if not (host := self.host_of(node)):
            return ["/bin/sh", "-c", agent_command.runnable_in(directory, self.agent_command or "")]
        try:
            return host.argv(self._launch(host, node, directory, location))
        except Problem as problem:
            # A file changed since `check`. That fails this dispatch, and not the whole run.
            said = f"{problem.message}; fix: {problem.remedy}"
            return ["/bin/sh", "-c", 'printf "%s\\n" "$0" >&2; exit 126', said]

    def _launch(self, host: Host, node: Node, directory: str, location: Location) -> Launch:
        return Launch(node, directory, location, self.arguments.get(host.name, ()))

    def _remember(
        self, key: Hashable, check: Callable[[], None], passes_for: float = _RECHECK_SECONDS
    ) -> None:
        if key not in self._checked or self._checked[key].good_until < time.monotonic():
            try:
                check()
                self._checked[key] = _Checked(None, time.monotonic() + passes_for)
            except Problem as problem:
                self._checked[key] = _Checked(problem, time.monotonic() + _RECHECK_SECONDS)
        if trouble := self._checked[key].problem:
            raise trouble.with_traceback(None)


def _check_host(host: Host, launch: Launch) -> None:
    for name in HOSTS:  # an orchestrator on any of them may have started the runner
        host_named(name).check_not_confined()
    host.check_login(launch.arguments)


def agent_environment(base: Mapping[str, str], node: Node, location: Location) -> dict[str, str]:
    environment = dict(base)
    for host in map(host_named, HOSTS):
        environment = {**host.default_variables, **environment}
        # A child is an agent of its own, and must not pass for the one that started the runner.
        for name in host.identity_variables:
            environment.pop(name, None)
    return {
        **environment,
        "PATH": agents_path(base.get("PATH", os.defpath)),
        "OS_SDLC_DB": location.address,
        "OS_SDLC_AGENT": node.agent or "",
        "OS_SDLC_HOST": node.host or "",
        "OS_SDLC_MODEL": node.model or "",
    }
