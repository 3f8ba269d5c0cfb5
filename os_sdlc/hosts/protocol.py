"""What every host provides, and what it may provide.

Every step of an agent loads its host, so a host loads its parts only when they are used.
"""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from os_sdlc.errors import Problem
from os_sdlc.hosts.records import Turn
from os_sdlc.ledger.bindings import Binding
from os_sdlc.model import Json

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from os_sdlc.hosts.events import Event, Reply
    from os_sdlc.hosts.hook_payload import Payload
    from os_sdlc.hosts.launch import Launch
    from os_sdlc.hosts.narration import Narrator
    from os_sdlc.hosts.session import Report, Session
    from os_sdlc.hosts.setup import Finding, Setup


class Subagent(NamedTuple):
    id: str
    parent_id: str
    transcript: str


class Hooks(Protocol):
    """For `os-sdlc hook NAME`. `name` is the host's own name for the event."""

    def events_in(self, name: str, payload: "Payload") -> "list[Event]": ...

    def output_for(self, name: str, reply: "Reply") -> Json:
        """The reply, as the host reads it from the hook's stdout."""

    def warning(self, name: str, payload: "Payload") -> str | None:
        """What to tell the person, if the payload lacks something that we rely on."""


class Transcripts(Protocol):
    """For the reconciler, which reads how an agent ended when no hook said."""

    def owns(self, record: Json) -> bool:
        """Whether this line of a transcript is in the host's format."""

    def last_turn(self, newest_first: Iterator[Json], path: str) -> Turn: ...

    def find(self, binding: Binding, home: str, since: float) -> tuple[str, str] | None:
        """The path of the transcript for a dispatch handed out at `since`, and its agent's id."""

    def may_have_moved(self, path: str) -> bool: ...

    def was_cut_off(self, path: str) -> bool:
        """Whether the host ended the agent in mid-turn, with no record to say so."""

    def will_be_woken(self, path: str) -> bool:
        """Whether the agent has background work that will start another turn."""


class Identity(NamedTuple):
    """Who ran a command, as far as its host's variables tell."""

    session_id: str | None
    agent_id: str | None = None


class Host(ABC):
    """A host must say how to run an agent: `argv`. Everything else has a default."""

    name: str
    title: str
    how_to_install = "install it, and put it on PATH"

    # Running agents.

    default_variables: Mapping[str, str] = {}  # what agents get, unless the person set it
    works_in_a_sandbox = False  # whether it can be run from inside another host's sandbox
    reports_cost = False  # if so, it keeps to a launch's `budget_usd` as well as it can
    converses = False  # if so, its session is a `Conversation`, which can pass notes on
    # Patterns for those of its arguments that may restrict an agent, which a fallback would lose.
    restricting_arguments: Sequence[str] = ()

    @abstractmethod
    def argv(self, launch: "Launch") -> list[str]:
        """The agent's command line. It may raise as `check_launch` does."""

    def session(self, launch: "Launch", brief: str) -> "Session":
        """What talks to the agent. By default the brief goes in, and plain text comes out."""
        from os_sdlc.hosts.session import PlainSession

        return PlainSession(brief)

    def explain_exit(self, report: "Report", status: int, stderr_tail: str) -> "Report":
        """The session's own report, with the error and the cause that the agent's exit adds.

        It is called once, after the agent has exited by itself, whatever the status.
        """
        from os_sdlc.hosts.session import explain

        return explain(report, status, stderr_tail)

    def check_launch(self, launch: "Launch") -> None:
        """Raise if the agent can't start, or would lose a restriction that the person set."""
        if "/" not in (program := self.argv(launch)[0]):
            self._require(program)

    def defines_agent(self, launch: "Launch") -> bool:
        """Whether the person has defined the node's agent for this host, and so may restrict it."""
        return False

    def started_by(self, command: str) -> "Host":
        """The same host, with the person's own command for its agent, if it takes one."""
        return self

    def check_login(self, arguments: Sequence[str]) -> None:
        """Raise if the host is logged out."""
        return

    def findings(self, directory: str) -> "Iterable[Finding]":
        """What `doctor` says of a host that has no `setup`."""
        return ()

    # Reading what its agents did.

    def narrator(self) -> "Narrator":
        """What puts an agent's log or transcript into words, for `logs`."""
        from os_sdlc.hosts.narration import Narrator

        return Narrator()

    def open_command(self, session_id: str) -> list[str] | None:
        """The command with which a person opens a session, in the directory where it ran."""
        return None

    # Recognising a command that one of its agents runs.

    identity_variables: Sequence[str] = ()  # all that `identity` and `current_task` read

    def identity(self, environment: Mapping[str, str]) -> Identity | None:
        return None

    def current_task(self) -> str | None:
        """The id of the host's shell task that this process runs in."""
        return None

    def is_sandboxing_us(self) -> bool:
        return False

    # The optional parts.

    project_variable: str | None = None  # tells a hook the folder where its session began
    settings_folder: str | None = None  # in a project; a change to it lands only by a person's word
    other_settings: Sequence[str] = ()  # more such paths, in lower case

    def home(self) -> str | None:
        """The folder under which it keeps transcripts."""
        return None

    @property
    def hooks(self) -> Hooks | None:
        return None

    @property
    def transcripts(self) -> Transcripts | None:
        return None

    @property
    def setup(self) -> "Setup | None":
        return None

    def ask(self, *arguments: str) -> "CompletedProcess[str]":
        """Run one of the host's quick commands."""
        import subprocess

        self._require(self.name)
        command = [self.name, *arguments]
        try:
            return subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=30
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            message = f"`{shlex.join(command)}` did not work: {error}"
            raise Problem("host_missing", message, self.how_to_install) from None

    def _require(self, program: str) -> None:
        import shutil

        if not shutil.which(program):
            message = f"{self.title} is not installed: `{program}` is not on PATH"
            raise Problem("host_missing", message, self.how_to_install)
