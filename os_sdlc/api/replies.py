"""What the commands that steer and settle reply. Steps and rows are in `model`."""

from typing import TypedDict

from os_sdlc.model.rows import GateRow
from os_sdlc.model.steps import DispatchRef, Step


class Standing(TypedDict):
    implementation_id: int
    implementation_state: str
    current_node: str | None
    map: str
    directory: str
    branch: str | None


class Started(Standing):
    shares_with: list[int]


class Cancelled(Standing):
    changed: bool
    stop_first: list[int]
    instruction: str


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
    detail: str | None


class Answered(Ending, Standing):
    pass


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


class Health(TypedDict):
    ok: bool
    findings: list[Diagnosis]
