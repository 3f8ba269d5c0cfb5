"""The type of each reply, and the replies that several operations give."""

import os
from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

from os_sdlc.api.context import Context
from os_sdlc.model import Dispatch, Task
from os_sdlc.model.replies import ChangedFile, Concern, DispatchRef, Step
from os_sdlc.model.rows import GateRow
from os_sdlc.workflow.steps.steps import with_work_location


class Standing(TypedDict):
    implementation_id: int
    implementation_state: str
    current_node: str | None
    map: str
    directory: str
    branch: str | None
    key: str | None
    base: str | None


class Started(Standing):
    created: bool
    shares_with: list[int]


class Queued(TypedDict):
    implementation_id: int | None  # None for a new task in a dry run
    key: str
    created: bool
    task: str


class SkippedItem(TypedDict):
    line: int
    task: str  # its title
    reason: str
    file: NotRequired[str]  # if the backlog is a folder


class Backlog(TypedDict):
    implementations: list[Queued]
    skipped: list[SkippedItem]  # the first 1,000
    skipped_counts: dict[str, int]  # of them all, by the reason's words before any colon
    dry_run: bool


class Diff(TypedDict):
    implementation_id: int
    concerns: list[Concern]
    files: list[ChangedFile]
    patch: str
    tree: str | None


class Landing(TypedDict):
    implementation_id: int
    result: str
    commit: str | None
    conflicts: list[str]
    base: str | None
    remote: str | None  # the one that has the base, unless that is local
    detail: str  # what happened, as a sentence
    remedy: str | None
    cause: str | None  # `base_red`, if that is what blocked it
    concerns: list[Concern]
    log: str | None  # of the run of the check that decided it
    set_aside: str | None  # the ref that holds what a killed landing left


class Landed(TypedDict):
    implementations: list[Landing]


class Pruning(TypedDict):
    implementation_id: int
    worktree: str | None  # each of these three is what was removed
    branch: str | None
    logs: list[str]
    kept: str | None  # why its worktree or branch stays


class Pruned(TypedDict):
    implementations: list[Pruning]
    checkouts: list[str]  # the clean checkouts that were removed
    dry_run: bool


class Cancelled(Standing):
    changed: bool
    stop_first: list[int]
    instruction: str


class Told(Standing):
    running: list[int]  # the dispatches whose agents get the note when their tool call ends
    advice: str | None  # why a running agent will not, if one will not


class Pause(Standing):
    paused: bool  # by name, or with the whole ledger


class Pauses(TypedDict):
    changed: bool
    ledger_paused: bool
    implementations: list[Pause]  # those that were named
    running: list[int]  # the dispatches that are handed out, and so go on


class Resumed(TypedDict):
    implementations: list[Standing]


class Release(Standing):
    worktree: str | None
    released: bool
    discarded: list[str]


class Released(TypedDict):
    implementations: list[Release]


class Ending(TypedDict):
    dispatch_id: int
    implementation_id: int
    node: str
    accepted: bool
    state: str
    verdict: str | None
    reason: str | None
    cause: str | None
    detail: str | None


class Answered(Ending, Standing):
    advice: str | None  # set if the id could have meant another task


class Settled(Ending):
    next: list[Step]


class Brief(DispatchRef):
    state: str
    brief: str


class Handoff(TypedDict):
    dispatch_id: int
    content: str | None
    late_content: str | None
    late_verdict: str | None
    tested_commit: str | None
    tested_dirty: bool | None
    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None


class Checked(TypedDict):
    gate_id: int | None
    exit_status: int
    log: str


class Waited(TypedDict):
    gates: list[GateRow]
    latest: GateRow | None


class Initialised(TypedDict):
    map: str
    path: str
    created: bool
    settings_path: str
    settings_created: bool
    detected: str | None  # the tool that the check is for; these three are what was written
    check: str | None
    prepare: str | None
    default_map: str  # what a plain `start` now follows


class Change(TypedDict):
    action: str
    path: str


class SetUp(TypedDict):
    host: str
    changes: list[Change]
    advice: str | None


class Diagnosis(TypedDict):
    check: str
    status: str
    message: str
    remedy: str | None


class Setting(TypedDict):
    name: str
    value: object  # with what looks like a secret hidden
    source: str  # `FILE:LINE`, `environment`, `--db` or `default`


class Health(TypedDict):
    ok: bool
    findings: list[Diagnosis]
    settings: list[Setting]


class StartFlags(TypedDict, total=False):
    """Those that a task and a backlog share."""

    map: str | os.PathLike[str] | None
    vars: Mapping[str, str] | None
    dir: str | os.PathLike[str] | None
    worktree: bool | None
    after: str | int | Sequence[str | int]
    priority: int
    base: str | None
    prepare: str | None


def standing(task: Task) -> Standing:
    return {
        "implementation_id": task.id,
        "implementation_state": str(task.state),
        "current_node": task.node if task.active else None,
        "map": task.map_name,
        "directory": task.directory,
        "branch": task.branch,
        "key": task.key,
        "base": task.base,
    }


def ending(dispatch: Dispatch, accepted: bool) -> Ending:
    return {
        "dispatch_id": dispatch.id,
        "implementation_id": dispatch.task_id,
        "node": dispatch.node,
        "accepted": accepted,
        "state": dispatch.shown_state,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": dispatch.detail,
    }


def settled(
    context: Context, dispatch: Dispatch, accepted: bool, following: Sequence[Step]
) -> Settled:
    """This may run git, so call it outside a transaction."""
    return {**ending(dispatch, accepted), "next": with_work_location(following, context.directory)}
