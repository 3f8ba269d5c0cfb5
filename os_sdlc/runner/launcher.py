"""Asking the host of an agent node whether its agent can start, and how."""

import math
import os
import pickle
import shutil
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts import DISPATCH, DISPATCHED_AT
from os_sdlc.hosts.command import ShellCommand
from os_sdlc.hosts.launch import Launch, restriction_lost
from os_sdlc.hosts.own_program import agents_path
from os_sdlc.hosts.permissions import ROLES, Grants
from os_sdlc.hosts.protocol import Host
from os_sdlc.hosts.registry import blaming, with_hooks
from os_sdlc.hosts.session import PlainSession, Session
from os_sdlc.ledger.location import Location
from os_sdlc.model import Node
from os_sdlc.runner.host_backoff import COMMAND_HOST
from os_sdlc.system.processes import Command

# The runner asks at every tick, so an answer is kept this long. By then a file may have changed.
_RECHECK_SECONDS = 30


class _Checked(NamedTuple):
    problem: Problem | None
    good_until: float


class Player(NamedTuple):
    """A host, and an agent node as that host is to play it."""

    host: Host
    node: Node
    fallback_for: str | None = None  # the name of the host that it stands in for

    @property
    def name(self) -> str:
        return name_of(self.host)


def name_of(host: Host) -> str:
    """The name by which the ledger and the holds know it."""
    return COMMAND_HOST if isinstance(host, ShellCommand) else host.name


class Launcher:
    def __init__(
        self,
        choose: Callable[[str | None], Host],  # from the name in a node's `host:`, if it has one
        arguments: Mapping[str, Sequence[str]],  # the person's own, for each host
        needs_cost: bool,  # whether the run has a budget
        grants: Grants,
    ) -> None:
        self.choose, self.arguments = choose, arguments
        self.needs_cost, self.grants = needs_cost, grants
        self._checked: dict[Hashable, _Checked] = {}

    def own_player(self, node: Node) -> Player:
        return Player(self.choose(node.host), node)

    def check_again(self, host_name: str) -> None:
        """Forget that the host was found logged in."""
        self._checked.pop(host_name, None)

    def check(self, player: Player, directory: str, location: Location) -> None:
        """Raise if its agent can't start, or would lose one of the person's restrictions."""
        host, launch = player.host, self._launch(player, directory, location)
        if self.needs_cost:
            require_cost(host)
        with blaming(host.name):
            self._remember(host.name, partial(_check_host, host, launch), passes_for=math.inf)
            # A worktree that is only planned has no files to judge by. It is checked once made.
            if os.path.isdir(directory):
                key = (host.name, player.node.agent, player.node.effort, directory)
                self._remember(key, partial(host.check_launch, launch))
                if player.fallback_for:
                    has_its_agent = partial(self._require_its_agent, player, launch)
                    self._remember((*key, player.fallback_for), has_its_agent)

    def _require_its_agent(self, fallback: Player, launch: Launch) -> None:
        """No host reads another's agent files, and what they restrict must not be lost."""
        agent, first = launch.node.agent, self.own_player(launch.node)
        if not agent or fallback.host.defines_agent(launch):
            return
        theirs = self._launch(first, launch.directory, launch.location)
        with blaming(first.host.name):
            if agent in ROLES and not first.host.defines_agent(theirs):
                return
        title = fallback.host.title
        message = f"{title} has no definition of your agent {agent}, which may restrict it"
        raise restriction_lost(message, f"define {agent} for {title} too, or name another fallback")

    def prepare(
        self,
        player: Player,
        directory: str,
        location: Location,
        brief: str,
        base: Mapping[str, str],
        *,
        session_id: str | None = None,
        budget_usd: float | None = None,
    ) -> tuple[Command, Session]:
        """The agent's process, with `base` in its environment, and what will talk to it."""
        host, launch = player.host, self._launch(player, directory, location)
        identity = [(name, base[name]) for name in (DISPATCH, DISPATCHED_AT)]
        launch = launch._replace(identity=identity, session_id=session_id, budget_usd=budget_usd)
        launch = launch._replace(path=base.get("PATH"))
        try:
            with blaming(host.name):
                if player.fallback_for:
                    self._require_its_agent(player, launch)
                argv, session = host.argv(launch), host.session(launch, brief)
                pickle.dumps(session)  # find out now if it can't be sent to the scribe
        except Problem as problem:
            # A file changed since `check`. That fails this dispatch, and not the whole run.
            said = f"{problem.message}; fix: {problem.remedy}"
            argv = ["/bin/sh", "-c", 'printf "%s\\n" "$0" >&2; exit 126', said]
            session = PlainSession(brief)
        if launch.path != os.environ.get("PATH"):  # the host may be in a folder that was taken off
            argv = [shutil.which(argv[0]) or argv[0], *argv[1:]]
        return Command(argv, directory, _environment(base, host, launch)), session

    def _launch(self, player: Player, directory: str, location: Location) -> Launch:
        arguments = self.arguments.get(player.host.name, ())
        return Launch(player.node, directory, location, arguments, grants=self.grants)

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


def require_cost(host: Host) -> None:
    if not host.reports_cost:
        message = f"{host.title} reports no cost, so --max-cost can't be kept to"
        raise Problem("host_reports_no_cost", message, "leave --max-cost out, or use another host")


def _check_host(host: Host, launch: Launch) -> None:
    for outer in with_hooks():  # an orchestrator on any of them may have started the runner
        if outer.is_sandboxing_us() and not host.works_in_a_sandbox:
            where = f"{outer.title}'s sandbox"
            message = f"this command runs in {where}, where an agent of its own can't work"
            raise Problem("host_sandboxed", message, "run the same command outside the sandbox")
    host.check_login(launch.arguments)


def _environment(base: Mapping[str, str], own: Host, launch: Launch) -> dict[str, str]:
    environment, node, location = dict(base), launch.node, launch.location
    path = base.get("PATH", os.defpath)
    for host in (own, *with_hooks()):  # an agent may itself start any of them
        environment = {**host.default_variables, **environment}
        # A child is an agent of its own, and must not pass for the one that started the runner.
        for name in host.identity_variables:
            environment.pop(name, None)
    return {
        **environment,
        "PATH": agents_path(path, path),
        "OS_SDLC_DB": location.address,
        "OS_SDLC_AGENT": node.agent or "",
        "OS_SDLC_HOST": node.host or "",
        "OS_SDLC_MODEL": node.model or "",
        "OS_SDLC_EFFORT": node.effort or "",
    }
