"""What `logs --json` prints."""

from enum import StrEnum, auto
from typing import TypedDict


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
