"""Steps, logs and simulated walks, as `--json` prints them."""

from enum import StrEnum, auto
from typing import NotRequired, TypedDict


class DispatchRef(TypedDict):
    dispatch_id: int
    implementation_id: int
    node: str
    deadline_at: str | None


class EndedDispatch(TypedDict):
    """How a dispatch ended. `reason` is set if it failed."""

    dispatch_id: int
    node: str
    verdict: str | None
    reason: str | None
    cause: str | None
    detail: str | None


class LogPaths(TypedDict):
    log: str | None
    stderr_log: str | None


class Why(EndedDispatch, LogPaths):
    """A dispatch that decided why a task ended, or waits for a person."""

    summary: str
    excerpt: str | None
    handoff_command: str | None


class WorkLocation(TypedDict):
    """Where a task's work is now. A fact that git could not give is None."""

    found: str
    branch: str | None  # the one that the directory is on; if that is not known, the task's own
    commit: str | None
    uncommitted: bool | None
    # These two are only for a finished task with a worktree of its own:
    compared_with: str | None  # the person's checkout, or a bare repository
    unmerged: list[str] | None  # the task's branches, or its commit, that are not in there
    summary: str


class ChangedFile(TypedDict):
    path: str
    added: int | None  # None for a binary file
    removed: int | None


class Diffstat(TypedDict):
    """The size of a task's own change."""

    files_changed: int
    added: int
    removed: int
    files: list[ChangedFile]  # only the few with the most changed lines


class Concern(TypedDict):
    """A fact about a task's change that a person would want to know."""

    kind: str
    paths: list[str]
    detail: str  # a sentence, and then any lines of the log that name a failure
    log: str | None
    held: bool  # whether it still needs a person's approval


class TaskFields(TypedDict):
    """What steps, rows and histories all say of a task."""

    key: str | None
    priority: int
    repository: str | None
    base: str | None
    remote: str | None  # the one that has the base, unless that is local
    pull_request: str | None  # its URL
    landed_commit: str | None
    waits_for: list[int]
    parent_id: int | None


class Step(TaskFields):
    """What the orchestrator is to do now for one dispatch, or how a task stands."""

    implementation_id: int
    implementation_state: str
    action: str
    instruction: str
    dispatch_id: int | None
    node: str | None
    agent: str | None
    host: str | None
    model: str | None
    effort: str | None
    directory: str
    stop_first: list[int]
    deadline_at: str | None
    prompt: str | None
    command: str | None
    children: NotRequired[list[int]]  # for one that waits for them
    # For a question, and for a task that waits for one that failed or was cancelled:
    question: NotRequired[str]
    verdicts: NotRequired[list[str]]
    commands: NotRequired[list[str]]  # also for a finished task
    # For a question, and for a finished task:
    why: NotRequired[list[Why]]
    diffstat: NotRequired[Diffstat | None]
    # For a finished task:
    branch: NotRequired[str | None]
    not_landed: NotRequired[str | None]  # why the last `land` did not land it
    dependents: NotRequired[list[int]]  # the active ones that come after it
    machine: NotRequired[str | None]  # set if it is another machine
    uncommitted: NotRequired[bool | None]
    work_location: NotRequired[WorkLocation]


class NextSteps(TypedDict):
    steps: list[Step]
    held_back: list[int]
    finished: NotRequired[list[Step]]  # only when no task was named


class EntryKind(StrEnum):
    # What an agent or a check does.
    SAID = auto()
    COMMAND = auto()
    EDIT = auto()
    TOOL = auto()
    RESULT = auto()  # of a command, or of any other call that failed
    OUTPUT = auto()
    ERROR = auto()  # the host's
    RAW = auto()  # in place of all these, with `--raw`
    # What the ledger knows.
    STEP = auto()
    ENDED = auto()
    NOTE = auto()
    WAITING = auto()
    FINISHED = auto()
    NOTICE = auto()  # about the logs themselves, or the task


class Details(TypedDict, total=False):
    """What only some kinds of entry have."""

    call: str  # result: the text of the entry that it answers
    failed: bool  # result, ended, finished
    exit_status: int | None  # result
    gate_id: int  # from a gate that the agent ran
    subagent: bool  # done by one of the agent's own subagents
    stderr: bool  # output, raw
    worker: str | None  # step
    host: str | None  # step
    verdict: str | None  # ended
    reason: str | None  # ended
    cause: str | None  # ended
    commands: list[str]  # waiting: what a person can run
    resumes_at: str | None  # waiting: when the usage limit resets
    branch: str  # the node's short name, if it is a branch of a parallel node


class LogEntry(Details):
    kind: str  # an `EntryKind`
    text: str
    time: str | None  # many logs have none
    implementation_id: int  # in a parent's logs, it may be a descendant's
    dispatch_id: int | None
    node: str | None


class Logs(TypedDict):
    implementation_id: int
    entries: list[LogEntry]
    implementation_state: str  # for a follower, `active` until its ending has been told
    position: str  # to read on from here, give it to `Client.logs` as `after`
    more: bool  # whether there is more to read at once


class Branch(TypedDict):
    node: str
    verdict: str
    brief: str | None


class Walk(TypedDict):
    map: str
    path: list["Visit"]
    implementation_state: str


class Visit(TypedDict):
    node: str
    verdict: str | None  # None if the walk ended inside its child
    target: str | None
    reason: str | None  # set if the visit was refused
    brief: str | None  # an agent's, if briefs were asked for
    branches: list[Branch]
    child: Walk | None
