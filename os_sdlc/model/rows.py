"""The read models, as `--json` prints them."""

from typing import NotRequired, TypedDict

from os_sdlc.model.replies import Concern, Diffstat, LogPaths, TaskFields, Why, WorkLocation


class Failure(TypedDict):
    dispatch_id: int
    node: str
    reason: str | None
    cause: str | None
    detail: str | None


class Needs(TypedDict):
    """What a person is asked, and the commands that they might type."""

    question: str | None
    background: str | None
    verdicts: list[str]
    commands: list[str]


class Overview(Needs, TaskFields):
    """What both a row and a history say of a task."""

    implementation_id: int
    task: str
    map: str
    implementation_state: str
    current_node: str | None
    action: str
    paused: bool  # by name, or with the whole ledger
    awaits_resume: bool  # it failed, and no person has given it up
    directory: str
    directory_planned: bool  # its worktree has yet to be made
    branch: str | None
    landing: str | None  # a `LandingState`
    pull_request_state: str | None  # `open`, `merged` or `closed`, as it was last seen
    not_landed: str | None  # why the last `land` did not land it
    concerns: list[Concern]
    diffstat: Diffstat | None
    last_failure: Failure | None
    children_by_state: dict[str, int]  # of those that it waits for, or last did
    why: list[Why]


class DispatchStatus(LogPaths):
    """What both a row and a history say of a dispatch."""

    state: str
    verdict: str | None
    reason: str | None
    cause: str | None
    detail: str | None
    activity: str | None
    age_seconds: int
    deadline_at: str | None
    last_heard_at: str | None
    resumes_at: str | None  # set while it waits for a usage limit to reset
    host: str | None
    model: str | None
    fallback_for: str | None  # the host that would have run it, had that not been held
    session_id: str | None
    worker: str | None
    wait_command: str | None  # set while it is an open wait


class Row(Overview, DispatchStatus):
    """A task and a latest dispatch. With none, `state` is `ready` or `waiting`."""

    dispatch_id: int | None
    node: str | None


class GateRow(TypedDict):
    gate_id: int
    dispatch_id: int | None
    command: str
    gate_state: str
    exit_status: int | None
    age_seconds: int
    directory: str
    log: str


class QueueRow(TypedDict):
    """A task's place in the landing queue."""

    implementation_id: int
    task: str
    repository: str | None
    base: str
    stage: str  # `waiting`, `checking` or `resolving`
    is_revert: bool
    held_back_by: int | None  # the task that is resolving a path that this one changes
    conflicts: list[str]  # the paths that it is resolving
    age_seconds: int


class RedBaseRow(TypedDict):
    """A base that failed the check by itself, and the tasks that wait because of that."""

    base: str  # as in `main` or `origin/main`
    repository: str | None
    commit: str | None  # these two are None once the failure is forgotten
    gist: str | None
    is_red: bool  # False if it has moved since, or the failure is forgotten
    has_moved: bool
    log: str | None
    stopped: list[int]
    command: str | None  # it takes all of those up again


class Board(TypedDict):
    implementations: list[Row]
    queue: list[QueueRow]
    red_bases: list[RedBaseRow]
    gates: list[GateRow]
    ledger_paused: bool


class Spending(TypedDict):
    """A figure that no host reported is None."""

    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None


class DispatchRow(DispatchStatus, Spending):
    dispatch_id: int
    node: str
    kind: str
    visit: int
    created_at: str
    started_at: str | None
    settled_at: str | None
    settled_by: str | None
    content: str | None
    late_content: str | None
    late_verdict: str | None
    tested_commit: str | None
    tested_dirty: bool | None
    open_command: str | None  # opens its agent's session in the host


class EventRow(TypedDict):
    time: str
    kind: str
    source: str
    dispatch_id: int | None
    detail: str
    verdict: str | None
    content: str | None


class History(Overview):
    machine: str
    created_at: str
    finished_at: str | None
    dispatches: list[DispatchRow]
    events: list[EventRow]
    children: list[Row]  # one for each that it ever had
    cost_usd: float | None  # its own
    children_cost_usd: float | None  # that of all its descendants


class RunRow(Row):
    cost_usd: float | None
    cut_short: bool
    uncommitted: bool | None
    work_location: WorkLocation


class RunSummary(TypedDict):
    implementations: list[RunRow]
    stopped: str | None  # why the run ended early
    resume: str | None  # the one command that restarts all that the early end failed


class ReportRow(Row):
    cost_usd: float | None  # with that of its descendants
    reviews: dict[str, str]  # the latest verdict of each node that judged its finished work
    next_commands: list[str]  # of all that a person could type, the likeliest way on
    revert_command: str | None
    work_location: WorkLocation | None  # of complete work that has yet to reach a base


class FollowUpRow(TypedDict):
    """Work that a handoff noticed, and that nobody has started."""

    follow_up_id: int
    implementation_id: int  # the task whose handoff named it
    dispatch_id: int
    noticed_at: str
    task: str
    command: str


class Report(TypedDict):
    since: str
    needs_you: list[ReportRow]  # however old, and with what is ready to land
    landed: list[ReportRow]  # those with concerns first
    failed: list[ReportRow]
    active: list[ReportRow]
    finished: list[ReportRow]  # the rest: cancelled, reverted, or complete with nothing to land
    follow_ups: list[FollowUpRow]
    cost_usd: float | None
    red_bases: list[RedBaseRow]
    ledger_paused: bool


class Totals(Spending):
    visits: int
    failed: int


class NodeStats(Totals):
    node: str
    kind: str
    host: NotRequired[str | None]  # these two only with `--by model`
    model: NotRequired[str | None]
    verdicts: dict[str, int]
    failures: dict[str, int]
    causes: dict[str, int]
    noticed_by: dict[str, int]
    accepted_late: int
    overran: int
    never_started: int
    median_seconds: float | None
    p95_seconds: float | None
    deadline_seconds: float | None
    deadline_too_tight: bool
    suggested_deadline_minutes: int | None
    only_waits: bool  # if so, its times are nobody's work
    submaps: list[str]  # the maps that its children followed
    children_cost_usd: float | None  # counted under those maps, and not here


class MapStats(Totals):
    map: str
    nodes: list[NodeStats]


class Stats(TypedDict):
    since: str | None
    maps: list[MapStats]
