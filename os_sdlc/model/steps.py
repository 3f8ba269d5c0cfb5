"""Steps, as `--json` prints them. A step's own modules import this only for the type checker."""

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


class Logs(TypedDict):
    log: str | None
    stderr_log: str | None


class Why(EndedDispatch, Logs):
    """A dispatch that decided why an implementation ended, or waits for a person."""

    summary: str
    excerpt: str | None
    handoff_command: str | None


class WorkLocation(TypedDict):
    """Where an implementation's work is now. A fact that git could not give is None."""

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


class Particulars(TypedDict):
    """What steps, rows and histories all say of an implementation."""

    key: str | None
    priority: int
    repository: str | None
    base: str | None
    landed_commit: str | None
    waits_for: list[int]
    parent_id: int | None


class Step(Particulars):
    """What the orchestrator is to do now for one dispatch, or how an implementation stands."""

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
    commands: NotRequired[list[str]]  # also for a finished implementation
    # For a question, and for a finished implementation:
    why: NotRequired[list[Why]]
    diffstat: NotRequired[Diffstat | None]
    # For a finished implementation:
    branch: NotRequired[str | None]
    not_landed: NotRequired[str | None]  # why the last `land` did not land it
    dependents: NotRequired[list[int]]  # the active ones that come after it
    machine: NotRequired[str | None]  # set if it is another machine
    uncommitted: NotRequired[bool | None]
    work_location: NotRequired[WorkLocation]


class NextSteps(TypedDict):
    steps: list[Step]
    held_back: list[int]
    finished: NotRequired[list[Step]]  # only when no implementation was named
