"""What a transcript says of its agent's latest turn."""

from datetime import UTC, datetime

from os_sdlc.cheap_typing import NamedTuple, StrEnum, auto
from os_sdlc.model import Cause, Json


class TurnState(StrEnum):
    COMPLETE = auto()
    FAILED = auto()
    ABORTED = auto()
    IN_PROGRESS = auto()
    UNKNOWN = auto()


class Turn(NamedTuple):
    state: TurnState = TurnState.UNKNOWN
    at: datetime | None = None  # the time of the record that decided it
    message: str = ""  # the agent's final message, or the host's error
    calling: str | None = None  # the tool whose result it waits for
    handed_back: bool = False  # whether a tool call ended it
    host: str | None = None
    cause: Cause | None = None  # of a failed one

    @property
    def ended(self) -> bool:
        return self.state not in (TurnState.IN_PROGRESS, TurnState.UNKNOWN)


def time_of(record: Json) -> datetime | None:
    try:
        return datetime.fromisoformat(record["timestamp"]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
