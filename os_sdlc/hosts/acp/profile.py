"""How one agent differs from what the protocol says."""

from enum import Enum, auto
from typing import NamedTuple


class Tokens(Enum):
    """What the usage in the answer to a prompt covers."""

    UNKNOWN = auto()  # too little to add up, such as only the last call to the model
    TURN = auto()
    SESSION = auto()
    IN_CHUNKS = auto()  # there is none, but each call to the model has its own in a chunk


class Profile(NamedTuple):
    asking_mode: str | None = "default"  # in which we, and not a model, decide what it may do
    agents_are_modes: bool = False  # whether a person's own agents can be chosen as modes
    title_is_the_command: bool = False  # elsewhere a call's title may be the model's own words
    notice_prefixes: tuple[str, ...] = ()  # these begin the host's words, sent as the model's
    error_prefix: str | None = None  # the notice that, as a turn's last, means that it failed
    tokens: Tokens = Tokens.TURN
