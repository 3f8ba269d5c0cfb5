"""What a hook can tell us, in no host's words, and what we can say back."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from os_sdlc.model import Cause


class Agent(NamedTuple):
    host: str
    session_id: str
    id: str  # the session's own id, for an agent that is no subagent
    transcript: str | None = None
    launched_for: int | None = None  # the dispatch that its launch names

    @property
    def is_subagent(self) -> bool:
        return self.id != self.session_id


class BackgroundCommand(NamedTuple):
    """A shell command that a host runs in the background for an agent."""

    id: str
    command: str


class Launching(NamedTuple):
    """The orchestrator is about to start an agent for a dispatch."""

    caller: Agent
    launch_id: str
    dispatch_id: int
    reserve_for: timedelta  # a launch can fail with no hook to say so, so its reservation expires


class LaunchRefused(NamedTuple):
    launch_id: str
    dispatch_id: int


class Backgrounded(NamedTuple):
    """The launch has returned, and its agent runs on by itself."""

    agent: Agent


class Alive(NamedTuple):
    agent: Agent


class UsingTool(NamedTuple):
    """An agent is about to use a tool, and can still be refused."""

    agent: Agent
    directory: str  # where relative paths begin
    command: str = ""  # if the tool is a shell
    files: Sequence[str] = ()  # if it is known to touch these and nothing else


class UsedTool(NamedTuple):
    """A tool call has ended, and its agent can be told something."""

    agent: Agent


class Calling(NamedTuple):
    """An agent is about to run `subagent-start` or `subagent-stop`."""

    agent: Agent
    command: str
    dispatch_id: int


class Steering(NamedTuple):
    """An agent is about to run a command that is a person's or an orchestrator's."""

    agent: Agent
    command: str
    dispatch_ids: Sequence[int] = ()
    task_ids: Sequence[int] = ()
    approves: bool = False  # as `land --approve` does
    replaces_a_check: bool = False  # as `land --check` and `resume --set` do
    over_mcp: bool = False


class AwaitingPermission(NamedTuple):
    agent: Agent


class Stopping(NamedTuple):
    """An agent wants to end its turn, and can still be refused."""

    agent: Agent
    message: str
    after_refusal: bool | None  # None if the host doesn't say
    tasks: Sequence[BackgroundCommand] = ()  # its own, which are still running
    will_be_woken: bool = False


class Ended(NamedTuple):
    """An agent is gone. Its id is empty if the host names only its launch."""

    agent: Agent
    message: str = ""
    cause: str | None = None  # in words
    orchestrator_hears: bool = True
    diagnosis: Cause | None = None  # the cause as the ledger names it, if the host's fields tell


class SessionOver(NamedTuple):
    """The session's agents are gone: it ended, was interrupted, or is resumed by a new process."""

    session_id: str
    cause: str
    only_foreground: bool = False
    resumed: bool = False


class SessionLeft(NamedTuple):
    """The host has turned to another session, and its subagents run on."""

    session_id: str


class ReadyForNews(NamedTuple):
    """The orchestrator can be told of the agents that have ended."""

    session_id: str
    stopping: bool = False
    still_running: Sequence[str] = ()


Event = (
    Launching
    | LaunchRefused
    | Backgrounded
    | Alive
    | UsingTool
    | UsedTool
    | Calling
    | Steering
    | AwaitingPermission
    | Stopping
    | Ended
    | SessionOver
    | SessionLeft
    | ReadyForNews
)


class Reply(NamedTuple):
    """A refusal of what the host is about to do, or else context for whoever reads next."""

    text: str
    refuses: bool = False
