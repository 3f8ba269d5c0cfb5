"""An agent that another has started."""

from typing import NamedTuple


class Subagent(NamedTuple):
    id: str
    parent_id: str
    transcript: str
