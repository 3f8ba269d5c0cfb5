"""What all hosts that speak the protocol share, and the host for any other agent that does."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from os_sdlc.errors import Problem
from os_sdlc.hosts import DISPATCH
from os_sdlc.hosts.acp.follower import DiaryNarrator
from os_sdlc.hosts.acp.policy import Policy
from os_sdlc.hosts.acp.protocol import Profile
from os_sdlc.hosts.acp.session import AcpSession, Wishes
from os_sdlc.hosts.command import ShellCommand
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.narration import Narrator
from os_sdlc.hosts.permissions import ROLES, Grants
from os_sdlc.hosts.protocol import Host
from os_sdlc.hosts.registry import settings_paths
from os_sdlc.hosts.session import Report, explain_by_stderr
from os_sdlc.hosts.setup import OK, WARNING, Finding
from os_sdlc.model import Cause
from os_sdlc.system.processes import STDOUT, Command, Group, pipe


class AcpHost(Host):
    converses = True
    profile = Profile()
    flags: Sequence[str] = ("--acp",)  # with which its program speaks the protocol
    how_to_log_in = ""
    restricting_arguments: Sequence[str] = (
        *("--(deny|excluded?|available|core)-[a-z-]+", "--(admin-)?policy", "-s", "--sandbox"),
        *("--(approval-)?mode[= ]plan", "--plan", "--agent"),
    )

    def program(self) -> list[str]:
        return [self.name, *self.flags]

    def argv(self, launch: Launch) -> list[str]:
        return [*self.program(), *launch.arguments]

    def check_launch(self, launch: Launch) -> None:
        self._require(self.name)
        self._require_agent(launch)
        self.argv(launch)  # which raises if a restriction would be lost

    def _require_agent(self, launch: Launch) -> None:
        """Going on without a person's own agent would lose whatever that restricts."""
        if (agent := launch.node.agent) and not (agent in ROLES or self.profile.agents_are_modes):
            message = f"{self.title} can't be given the agent {agent} of node {launch.node.name}"
            remedy = f"use one of {', '.join(ROLES)}, or give the node another host"
            raise Problem("unknown_agent", message, remedy)

    def session(self, launch: Launch, brief: str) -> AcpSession:
        node, location, role = launch.node, launch.location, ROLES.get(launch.node.agent or "")
        dispatch_id = dict(launch.identity)[DISPATCH]
        policy = Policy(
            launch.directory,
            os.path.join(location.subfolder("handoffs"), f"{dispatch_id}.md"),
            location.path_of("logs"),
            [".git", *settings_paths()],
            role.edits if role else True,
            launch.grants,
            str(location),
        )
        # The protocol has no system prompt. A session that goes on has had the role already.
        character = role.instructions if role and not launch.session_id else ""
        prompt = "\n\n".join(filter(None, (brief, character, policy.in_words())))
        wishes = Wishes(launch.directory, launch.session_id, node.agent, node.model, node.effort)
        return AcpSession(prompt, wishes, self.profile, policy)

    def explain_exit(self, report: Report, status: int, stderr_tail: str) -> Report:
        if report.finished:  # how it exits after that says nothing of its work
            return report
        report = explain_by_stderr(report, status, stderr_tail)
        return report._replace(error=report.error or "it exited before its turn had ended")

    def narrator(self) -> Narrator:
        return DiaryNarrator()

    def findings(self, directory: str) -> Iterator[Finding]:
        """Only a session shows whether it is logged in. That asks no model."""
        if not shutil.which(self.name):
            return
        version, report = try_to_open(self.program(), directory, self.profile)
        if report.cause == Cause.LOGGED_OUT:
            yield Finding(self.name, WARNING, f"{version} is not logged in", self.how_to_log_in)
        elif report.error:
            yield Finding(self.name, WARNING, report.error, self.how_to_install)
        else:
            yield Finding(self.name, OK, f"{version} opens a session")


class AnyAgent(AcpHost):
    name, title = "acp", "The agent of --acp-command"

    def __init__(self, command: str = "") -> None:
        self._command = command

    def started_by(self, command: str) -> Host:
        return AnyAgent(command)

    def argv(self, launch: Launch) -> list[str]:
        if not self._command:
            message = "nothing says how to run the host acp"
            raise Problem("host_missing", message, "add --acp-command CMD")
        with_arguments = f'{self._command} "$@"' if launch.arguments else self._command
        return [*ShellCommand(with_arguments).argv(launch), "sh", *launch.arguments]

    def check_launch(self, launch: Launch) -> None:
        self.argv(launch)
        ShellCommand(self._command, "--acp-command").check_launch(launch)
        self._require_agent(launch)

    def findings(self, directory: str) -> Iterator[Finding]:
        return iter(())


class _Trial:
    """Stands in for the runner while `doctor` opens a session: as the stdin, and the supervisor."""

    def __init__(self, stdin: int) -> None:
        self._stdin = stdin

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            os.write(self._stdin, data)

    def close(self) -> None:
        return

    def log(self, data: bytes) -> None:
        return

    def notes(self) -> str:
        return ""

    def before_the_end(self, last_words: str, after_a_refusal: str) -> str:
        return ""


def try_to_open(argv: Sequence[str], directory: str, profile: Profile) -> tuple[str, Report]:
    """The agent's version, and how it went."""
    nothing = Policy(directory, os.devnull, os.devnull, (), False, Grants())
    session, stderr = AcpSession(None, Wishes(directory), profile, nothing), bytearray()
    began = time.monotonic()

    def take(stream: int, data: bytes) -> None:
        session.feed(data) if stream == STDOUT else stderr.extend(data)
        del stderr[:-1000]

    def is_over() -> bool:
        session.tick(time.monotonic() - began)
        return session.report().finished

    with ExitStack() as held:
        theirs, ours = pipe(held, held)
        os.set_blocking(ours, False)
        session.supervisor = trial = _Trial(ours)
        session.start(trial)
        with Group(Command(argv, directory, os.environ, theirs), locks=()) as group:
            status = group.follow(take, is_over)
    report = session.report()
    if not report.finished:
        report = explain_by_stderr(report, status or 1, stderr.decode(errors="replace"))
    return session.opening.version, report
