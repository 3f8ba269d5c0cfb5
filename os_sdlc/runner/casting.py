"""Which host plays a step: its own, or while that is held, the first fallback that is fit for it.

Checks start processes, so they are made apart. The choice, which is made under the ledger's lock,
goes by how they last came out.
"""

import re
from collections.abc import Sequence

from os_sdlc.errors import Problem
from os_sdlc.hosts import BUILT_IN
from os_sdlc.hosts.launch import restriction_lost
from os_sdlc.hosts.protocol import Host
from os_sdlc.ledger.location import Location
from os_sdlc.model import Node, Task, Worker
from os_sdlc.model.observer import Observer
from os_sdlc.runner.host_backoff import HostBackoff
from os_sdlc.runner.launcher import Launcher, Player, name_of
from os_sdlc.runner.limit_waits import LimitWaits
from os_sdlc.workflow.kinds import kind_of

_ANY_STEP = Node("any", "agent", {})


def is_an_agent(node: Node) -> bool:
    return kind_of(node).worker == Worker.AGENT


class Casting:
    """One for each run. Its threads share it, and only the loop's makes checks."""

    def __init__(
        self,
        launcher: Launcher,
        fallbacks: Sequence[Host],
        holds: HostBackoff,
        waiting: LimitWaits,
        location: Location,
        progress: Observer,
    ) -> None:
        self._launcher, self._fallbacks = launcher, fallbacks
        self._holds, self._waiting = holds, waiting
        self._location, self._progress = location, progress
        self._names = [name_of(each) for each in (launcher.choose(None), *fallbacks)]
        self._is_fit: dict[tuple[str, str | None, str], bool] = {}  # by host, agent and directory
        self._complaints: set[tuple[str, str, str]] = set()
        self._steps_go_to: str | None = self._names[0]

    def check_fallbacks(self, source: str) -> None:
        """Raise if one could play no step at all. At the start, a person is there to mend that."""
        first, *fallbacks = self._in_order(_ANY_STEP)
        for player in fallbacks:
            try:
                self._require_arguments(first.host, player.host)
                self._launcher.check(player, self._location.root, self._location)
            except Problem as problem:
                message = f"{player.name} can't be a fallback ({source}): {problem.message}"
                raise Problem(problem.code, message, problem.remedy) from None
        if fallbacks:
            then = ", and then to ".join(self._names[1:])
            news = f"while {first.name} is held, steps go to {then}, under that host's own settings"
            self._progress.held_up(None, news)

    def _require_arguments(self, first: Host, fallback: Host) -> None:
        arguments = self._launcher.arguments
        pattern = rf"(?i)(?<!\S)({'|'.join(first.restricting_arguments)})(?![^\s=])"
        words = " ".join(arguments.get(first.name, ()))
        found = first.restricting_arguments and re.search(pattern, words)
        if found and fallback.name not in arguments:
            message = f"it would not keep to `{found[0]}`, which you gave to {first.title}"
            remedy = f"give it its own restrictions in host_args, as `{fallback.name}: [...]`"
            if fallback.name in BUILT_IN:
                remedy = f"give it its own restrictions with --{fallback.name}-args; '' gives none"
            raise restriction_lost(message, remedy)

    def directory_to_check(self, task: Task) -> str:
        """Its own, or the checkout that is most like the worktree that it will get."""
        if not task.lacks_its_worktree:
            return task.directory
        is_ours = task.repository in (None, self._location.home)
        return self._location.root if is_ours else str(task.repository)

    def check(self, node: Node, directory: str) -> None:
        """Raise if its own host can't play it, unless that is held and a fallback can."""
        if not is_an_agent(node):
            return
        own, *fallbacks = self._in_order(node)
        if not fallbacks:
            self._launcher.check(own, directory, self._location)
            return
        problems = [self._problem_of(each, directory) for each in fallbacks]
        trouble = self._problem_of(own, directory)
        if trouble and (all(problems) or not self._holds.on(own.name)):
            raise trouble
        for player, problem in zip(fallbacks, problems, strict=True):
            if problem and (key := (node.name, player.name, problem.code)) not in self._complaints:
                self._complaints.add(key)
                why = f"{problem.message}; fix: {problem.remedy}"
                self._progress.held_up(None, f"{node.name} will not go to {player.name}: {why}")

    def _problem_of(self, player: Player, directory: str) -> Problem | None:
        found = None
        try:
            self._launcher.check(player, directory, self._location)
        except Problem as problem:
            found = problem
        self._is_fit[player.name, player.node.agent, directory] = not found
        return found

    def able(self, task: Task, node: Node) -> list[Player]:
        """In order, those that could play it, held or not. A fallback must have been checked."""
        players = self._in_order(node) if is_an_agent(node) else []
        if len(players) < 2:
            return players
        directory = self.directory_to_check(task)
        return [
            each
            for each in players
            if self._is_fit.get((each.name, node.agent, directory), not each.fallback_for)
            or not (each.fallback_for or self._holds.on(each.name))
        ]

    def player(self, task: Task, node: Node) -> Player | None:
        """Who would play it now."""
        for each in self.able(task, node):
            if self._holds.lets_one_start(each.name) and not self._waiting.goes_first_on(each.name):
                return each
            if not self._holds.on(each.name):  # it is back, and those that waited for it go first
                break
        return None

    def _in_order(self, node: Node) -> list[Player]:
        own = self._launcher.own_player(node)
        if node.host or not self._fallbacks:
            return [own]
        plain = node._replace(model=None, effort=None)  # these are in its own host's words
        return [own, *(Player(each, plain, own.name) for each in self._fallbacks)]

    def say_where_steps_go(self) -> None:
        """Each time that it changes."""
        free = next((name for name in self._names if not self._holds.on(name)), None)
        if not self._fallbacks or free == self._steps_go_to:
            return
        self._steps_go_to = free
        if free is None:
            news = "every fallback is held too"
        elif free == self._names[0]:
            news = f"{free} is no longer held, so steps go back to it"
        else:
            news = f"steps that have not begun, and name no host, go to {free}"
        self._progress.held_up(None, news)
