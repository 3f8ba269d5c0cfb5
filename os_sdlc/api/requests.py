"""The flags of the operations that take many, as one value."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class StartOptions(NamedTuple):
    """For a backlog, these are each task's defaults. None leaves it to the settings."""

    map: str | None
    vars: Mapping[str, str]
    directory: str | None
    worktree: bool | None
    after: Sequence[str]  # ids or keys
    priority: int
    key: str | None
    base: str | None
    branch: str | None
    prepare: str | None


class ResumeOptions(NamedTuple):
    at: str | None
    accept: int | None
    directory: str | None
    note: str
    map: str | None
    vars: Mapping[str, str]
    no_wait: bool


class LandOptions(NamedTuple):
    check: str | None
    base: str | None
    message: str | None
    expect: str | None
    approve: str | None = None
    push: str | None = None
