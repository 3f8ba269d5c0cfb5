"""The optional parts of a host. Each may be a module or an object."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from os_sdlc.hosts.events import Event, Reply
from os_sdlc.hosts.payload import Payload
from os_sdlc.hosts.turns import Turn
from os_sdlc.ledger.bindings import Binding
from os_sdlc.model import Json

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


class Hooks(Protocol):
    """For `os-sdlc hook NAME`. `name` is the host's own name for the event."""

    def events_in(self, name: str, payload: Payload) -> list[Event]: ...

    def output_for(self, name: str, reply: Reply) -> Json:
        """The reply, as the host reads it from the hook's stdout."""

    def warning(self, name: str, payload: Payload) -> str | None:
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
