"""How far a task's logs have been read. It names no file to open, so it can be handed out."""

import json
from dataclasses import asdict, dataclass, field

from os_sdlc.errors import WrongUsage
from os_sdlc.ledger.connection import MAX_ID
from os_sdlc.model import Json
from os_sdlc.system.tailing import Bookmark


@dataclass
class StepPosition:
    announced: bool = False
    files: dict[str, Bookmark] = field(default_factory=dict)  # by a name for each
    format: str | None = None  # the host whose records were found in its log
    memory: dict[str, str] = field(default_factory=dict)  # its narrator's
    notices: list[str] = field(default_factory=list)  # those that are given only once
    gate_commands: list[str] = field(default_factory=list)  # the agent's, with no gate found yet
    in_gate_command: bool = False  # the latest of them has no result yet
    open_gates: list[int] = field(default_factory=list)
    told_gates: list[int] = field(default_factory=list)


@dataclass
class Position:
    event: int = 0
    steps: dict[int, StepPosition] = field(default_factory=dict)  # those that have not ended
    waits: list[str] = field(default_factory=list)  # what it was last said to wait for
    descendants: dict[int, "Position"] = field(default_factory=dict)

    def saved(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))


def restored(saved: str | None) -> Position:
    if saved is None:
        return Position()
    try:
        return _position(json.loads(saved))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise WrongUsage("`after` is not a position that `logs` gave.") from None


def _position(fields: Json) -> Position:
    steps = {int(id): StepPosition(**step) for id, step in fields["steps"].items()}
    for step in steps.values():
        step.files = {name: Bookmark(*map(_count, at)) for name, at in step.files.items()}
    below = {int(id): _position(each) for id, each in fields.get("descendants", {}).items()}
    return Position(_count(fields["event"]), steps, list(fields["waits"]), below)


def _count(value: object) -> int:
    if not (isinstance(value, int) and 0 <= value <= MAX_ID):
        raise ValueError(value)
    return value
