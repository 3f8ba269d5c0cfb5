"""What a forge must do, and the values that it deals in."""

from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from typing import NamedTuple, Protocol

from os_sdlc.errors import Problem
from os_sdlc.model import Json


class Project(NamedTuple):
    """A repository on a forge."""

    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"


class Unavailable(Problem):
    """A rate limit or an outage, which will pass by itself."""

    def __init__(self, message: str) -> None:
        super().__init__("forge_unavailable", message, "try again later")


class Author(NamedTuple):
    login: str  # an app's ends in `[bot]`
    is_of_the_team: bool  # by the forge's own rough guess, for when it won't tell their access


class CheckState(StrEnum):
    RUNNING = auto()
    PASSED = auto()
    SKIPPED = auto()
    FAILED = auto()
    CANCELLED = "was cancelled"
    NEEDS_ACTION = "needs an action"


class Check(NamedTuple):
    name: str
    state: CheckState
    is_required: bool = False
    url: str = ""
    job: int | None = None  # these two are set if the forge itself ran it, and has its log
    run: int | None = None


class Remark(NamedTuple):
    """A comment or a review that is waiting for an answer."""

    id: str
    author: Author
    text: str
    path: str | None = None
    line: int | None = None
    is_the_users: bool = False


class PullRequestState(StrEnum):
    OPEN = auto()
    MERGED = auto()
    CLOSED = auto()


class PullRequest(NamedTuple):
    number: int
    url: str
    state: PullRequestState
    head: str  # the commit that it shows, which lags behind a push
    body: str = ""
    base: str = ""  # the branch that it targets, which people can change
    merge_commit: str | None = None
    can_be_merged: bool | None = None  # None until the forge has worked that out
    checks: Sequence[Check] = ()
    required: Sequence[str] = ()  # the checks that its base asks for, also if they have not begun
    remarks: Sequence[Remark] = ()


class Issue(NamedTuple):
    author: Author
    record: Json  # as a backlog file would hold it


class Forge(Protocol):
    """One project. Each method may raise `Unavailable`, or another `Problem` if it is refused."""

    project: Project

    def writers_among(self, authors: Mapping[str, Author]) -> set[Author]:
        """Those who have write access now. Each is listed under the id of what they wrote.

        One who was turned down stays so until there is a new id.
        """

    def open_issues(self, label: str) -> list[Issue]:
        """All of them, the oldest first."""

    def issue_states(self, numbers: Sequence[int]) -> list[Json]:
        """Of those that exist, as a record's `blockedBy` lists them."""

    def command_to_export(self, issue: int, blockers: Sequence[Json]) -> str:
        """A shell command that prints the issue as a backlog, with these as its `blockedBy`."""

    def pull_requests_from(self, head: Project, branch: str) -> list[PullRequest]:
        """Only their numbers, addresses, states and heads."""

    def open_pull_request(
        self, head: Project, branch: str, base: str, title: str, body: str
    ) -> PullRequest: ...
    def look_at(self, number: int) -> PullRequest: ...
    def set_body(self, number: int, body: str) -> None: ...
    def comment(self, number: int, text: str) -> None: ...

    def also_required(self, base: str) -> list[str]:
        """The required checks that `look_at` does not give."""

    def has_ended(self, run: int) -> bool: ...

    def log_of(self, check: Check) -> str:
        """Up to its failure. It is empty if there is none to be had."""
