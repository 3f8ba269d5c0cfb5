"""The values that every layer shares."""

from datetime import datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple

Json = dict[str, Any]


# The verdicts that the product itself gives, and the two ends that an edge can lead to.
PASS, FAIL, ERROR = "pass", "fail", "error"
CONFLICT, FEEDBACK = "conflict", "feedback"
QUESTION = "question"  # any agent may give it, whether or not its node has that edge
COMPLETE, FAILED = "complete", "failed"

DEFAULT_MAP = "feature"
NOTIFY_VARIABLE = "OS_SDLC_NOTIFY"
WAIT_SECONDS = 100.0  # under the two minutes after which some hosts give up on a command
RECENTLY_FINISHED = 50  # how many finished tasks a board has, without `--all`

MAX_MINUTES = 365 * 24 * 60
MOST_JOBS = 256
MOST_FOLLOW_UPS = 20  # in one handoff

SQUASH = "squash"
HISTORIES = (SQUASH, "merge")  # what a landing leaves on the base


class TaskState(StrEnum):
    ACTIVE = auto()
    COMPLETE = auto()
    FAILED = auto()
    CANCELLED = auto()


class State(StrEnum):
    PENDING = auto()
    COMPLETE = auto()
    FAILED = auto()


class Activity(StrEnum):
    NOT_STARTED = auto()
    QUEUED = auto()
    WORKING = auto()
    NEEDS_RESPONSE = auto()


class Reason(StrEnum):
    STOPPED_WITHOUT_SETTLEMENT = auto()
    DEADLINE_EXCEEDED = auto()
    AGENT_ERROR = auto()
    COMMAND_ERROR = auto()
    MAX_VISITS_EXCEEDED = auto()
    CANCELLED = auto()
    STALLED = auto()


class Cause(StrEnum):
    """What lay behind a failure, by the word of the host or the runner, and never the agent's."""

    USAGE_LIMIT = auto()
    LOGGED_OUT = auto()
    API_ERROR = auto()
    BUDGET = auto()
    INTERRUPTED = auto()  # its runner was
    BASE_RED = auto()  # the base fails the check by itself
    HELD = auto()  # the work has a concern that needs a person


class Source(StrEnum):
    AGENT = auto()
    HOOK = auto()
    REAPER = auto()
    RECONCILER = auto()
    RUNNER = auto()
    PERSON = auto()


class EventKind(StrEnum):
    """What an event says has happened. Each is stored as its name, in lower case."""

    # To a task.
    STARTED = auto()
    MOVED = auto()
    REMAPPED = auto()
    RESUMED = auto()
    ROUTED = auto()
    STOPPED_WAITING = auto()
    PAUSED = auto()
    UNPAUSED = auto()
    FINISHED = auto()
    GIVEN_UP = auto()

    # To a dispatch.
    DISPATCHED = auto()
    RESERVED = auto()
    GIVEN_BACK = auto()
    BOUND = auto()
    CLAIMED = auto()
    QUEUED = auto()
    WORKING = auto()
    NEEDS_RESPONSE = auto()
    UNATTENDED = auto()
    TAKEN_UP = auto()
    AWAITING = auto()
    EXTENDED = auto()
    SLEPT = auto()
    REMINDED = auto()
    CONTENT_KEPT = auto()
    HANDOFF_RECOVERED = auto()
    SETTLED = auto()

    # To a note.
    NOTED = auto()
    TOLD = auto()
    DELIVERED = auto()

    # To a task's work.
    APPROVED = auto()
    PULL_REQUEST = auto()
    LANDED = auto()
    NOT_LANDED = auto()
    REVERTED = auto()
    RESTORED = auto()
    RELEASED = auto()
    PRUNED = auto()


class Worker(StrEnum):
    """Who does a dispatch's work. The rules branch on this, and never on the kind of its node."""

    AGENT = auto()
    COMMAND = auto()
    PERSON = auto()
    CHILDREN = auto()


class Action(StrEnum):
    DISPATCH = auto()
    RUN_GATE = auto()
    AWAIT_COMPLETION = auto()
    AWAIT_HUMAN = auto()
    AWAIT_DEPENDENCIES = auto()
    AWAIT_CHILDREN = auto()
    PAUSED = auto()
    COMPLETE = auto()
    FAILED = auto()
    CANCELLED = auto()


class LandingState(StrEnum):
    """How far a task's work has come towards its base."""

    READY = auto()
    LANDED = auto()
    REVERTED = auto()
    NOTHING = auto()


class QueueStage(StrEnum):
    """How far a task has come in the landing queue."""

    WAITING = auto()
    CHECKING = auto()
    ENDED = auto()  # its result waits for the process that asked
    RESOLVING = auto()  # it has left with a conflict, and others wait for it to come back


class Node(NamedTuple):
    """A node of a map, with defaults applied. A branch is a node with a parent and no edges."""

    name: str
    kind: str  # a name in `workflow.kinds.KINDS`
    edges: dict[str, str]
    text: str = ""  # the prompt, the command or the question
    deadline_minutes: float | None = None
    max_visits: int = 1
    agent: str | None = None
    host: str | None = None
    model: str | None = None
    remind: bool = False
    parent: str | None = None
    effort: str | None = None
    idle_minutes: float | None = None
    options: Json = {}  # noqa: RUF012  # keys that only its own kind understands

    @property
    def routing_name(self) -> str:
        """The name that edges reach it by: its own, or for a branch, its parent's."""
        return self.parent or self.name

    @property
    def verdicts(self) -> list[str]:
        """The verdicts that the map gives it to complete a dispatch with, so not `error`."""
        return [PASS, FAIL] if self.parent else [name for name in self.edges if name != ERROR]

    def target(self, verdict: str) -> str:
        """Follow the verdict's edge, else the error edge, else fail the task."""
        return self.edges.get(verdict) or self.edges.get(ERROR) or FAILED


class Map(NamedTuple):
    name: str
    description: str
    start: str
    nodes: dict[str, Node]  # branches too, as `parent.branch`
    prepare: str | None = None  # the command that makes a worktree ready
    vars: dict[str, str] = {}  # noqa: RUF012  # the values that were filled in
    source: str | None = None  # the name or the whole path that it was loaded by
    submaps: dict[str, "Map"] = {}  # noqa: RUF012  # what the children of each node follow
    prepare_is_a_setting: bool = False  # and so neither the map's own nor a flag's

    def with_usual_prepare(self, prepare: str | None) -> "Map":
        return self._replace(prepare=prepare, prepare_is_a_setting=True)

    @property
    def routable_nodes(self) -> list[Node]:
        """The nodes that an edge can lead to."""
        return [node for node in self.nodes.values() if not node.parent]

    @property
    def all_nodes(self) -> list[Node]:
        """Its own, and those of its sub-maps."""
        inner = (node for each in self.submaps.values() for node in each.all_nodes)
        return [*self.nodes.values(), *inner]

    def as_json(self) -> Json:
        about = {"name": self.name, "description": self.description, "start": self.start}
        return {**about, "nodes": [node._asdict() for node in self.nodes.values()]}


class LandingSettings(NamedTuple):
    history: str = SQUASH
    batch: int = 20  # the most tasks that one run of the check covers
    reruns: int = 1  # how often a failure is confirmed before anyone is blamed
    keep: tuple[str, ...] = ()  # ignored paths, from the top, that stay between clean checks
    protect: tuple[str, ...] = ()  # more paths that need a person, as in a .gitignore
    # The kinds of concern that need a person.
    hold: tuple[str, ...] = (
        *("check_weakened", "tests_changed", "protected", "secret", "stray", "unreviewed"),
    )
    push: str | None = None  # the remote that has the base


class Branch(NamedTuple):
    """A local branch; or a remote's, as it was last fetched."""

    name: str
    remote: str | None = None

    @property
    def ref(self) -> str:
        return f"refs/remotes/{self}" if self.remote else f"refs/heads/{self}"

    def __str__(self) -> str:
        return f"{self.remote}/{self.name}" if self.remote else self.name


class Place(NamedTuple):
    """Where a task works. The fields are as in `Task`."""

    directory: str
    branch: str | None = None
    repository: str | None = None
    worktree: str | None = None
    checkout: str | None = None


class Task(NamedTuple):
    id: int
    state: str
    map_name: str
    map_digest: str
    node: str  # where it is, or where it was when it finished
    visit: int  # grows each time that routing enters a node
    visit_counts: dict[str, int]
    directory: str
    branch: str | None  # set if it works in a worktree of its own
    repository: str | None  # the main checkout, or a bare one's git folder; None if not known
    worktree: str | None  # what we made for it, even if it has been released or left since
    checkout: str | None  # the top of the one that `directory` is in; None if not known
    machine: str
    created_at: datetime
    finished_at: datetime | None
    key: str | None
    priority: int
    base: str | None  # the branch that it lands on
    remote: str | None  # the one that has that branch, unless it is local
    pull_request: str | None  # its URL
    start_ref: str | None  # what its worktree is made from: the base, or another commit
    start_commit: str | None  # where its own change begins, once its worktree has been made
    landed_commit: str | None
    landed_at: datetime | None  # also set if it was found to change nothing
    landed_tip: str | None  # the commit of its branch that we landed; None if a person did
    reverted_at: datetime | None
    parent_id: int | None
    parent_dispatch_id: int | None  # the parent's latest dispatch that waited for it
    paused_at: datetime | None  # if it is paused by name; the whole ledger can be paused too
    text: str

    @property
    def active(self) -> bool:
        return self.state == TaskState.ACTIVE

    @property
    def base_branch(self) -> Branch:
        return Branch(str(self.base), self.remote)

    @property
    def begun(self) -> bool:
        """False while it is only stored: the scheduler begins it when it is first handed out."""
        return self.visit > 0

    @property
    def lacks_its_worktree(self) -> bool:
        """Whether its worktree and branch have yet to be made. Until then, they are only names."""
        return bool(self.branch and self.start_ref and not self.start_commit)


class Dispatch(NamedTuple):
    """A dispatch without its handoffs, which can be megabytes."""

    id: int
    task_id: int
    visit: int
    node: str
    kind: str
    worker: str | None  # a `Worker`; None for a refused visit to a node that has only branches
    state: str
    activity: str | None
    verdict: str | None
    reason: str | None
    detail: str | None
    allowed_seconds: float | None
    created_at: datetime
    deadline_at: datetime | None
    reserved_until: datetime | None
    started_at: datetime | None
    claimed_by: str | None  # empty for a worker that showed no identity
    lock_path: str | None  # held by the gate or runner that supervises the work
    log_path: str | None
    settled_at: datetime | None
    settled_by: str | None
    cause: str | None  # a `Cause`, if it failed and one is known
    resumes_at: datetime | None  # set while it is queued until a usage limit resets
    host: str | None  # where its agent ran
    model: str | None  # the one that the host reported, or else the one that was asked for
    fallback_for: str | None  # the host that would have run it, had that not been held
    session_id: str | None  # that host's name for the session
    idle_seconds: float | None  # how long its agent may show no sign of life
    active_at: datetime | None  # it does not count as idle before this time

    @property
    def pending(self) -> bool:
        return self.state == State.PENDING

    @property
    def asked(self) -> bool:
        """Whether its agent ended with a question."""
        return self.verdict == QUESTION and self.worker == Worker.AGENT

    @property
    def is_supervised(self) -> bool:
        """Whether a runner or a gate has taken it, and answers for its process."""
        return self.lock_path is not None

    @property
    def shown_state(self) -> str:
        return "running" if self.pending else self.state

    def overdue(self, now: datetime) -> bool:
        waiting = not self.pending or self.activity == Activity.QUEUED
        return not waiting and self.deadline_at is not None and self.deadline_at < now

    def taken(self, now: datetime) -> bool:
        """Whether a worker has started, or a host is starting one."""
        reserved = self.reserved_until is not None and now < self.reserved_until
        return reserved or (self.started_at is not None and not self.unattended)

    @property
    def unattended(self) -> bool:
        """Whether it is a wait whose clock runs, and at which nobody looks any more."""
        return self.started_at is not None and self.activity == Activity.NOT_STARTED

    @property
    def awaits_people(self) -> bool:
        """Whether it follows a pull request that only people can move, and so has no deadline."""
        has_begun = self.pending and self.worker == Worker.COMMAND and self.started_at is not None
        return has_begun and self.deadline_at is None

    @property
    def may_still_work(self) -> bool:
        """Whether it was ended from outside, so that its agent may still be editing."""
        cut_off = self.reason in (Reason.DEADLINE_EXCEEDED, Reason.STALLED, Reason.CANCELLED)
        return cut_off and self.worker == Worker.AGENT


class Outcome(NamedTuple):
    verdict: str
    content: str | None = None
    reason: Reason | None = None
    detail: str | None = None
    cause: Cause | None = None
    gist: str | None = None  # of a command: the last line that it printed, or else the remedy

    @property
    def state(self) -> State:
        return State.FAILED if self.reason else State.COMPLETE


def failure(
    reason: Reason, detail: str, content: str | None = None, *, cause: Cause | None = None
) -> Outcome:
    return Outcome(ERROR, content, reason, detail, cause)
