"""What the runner asks of a host."""

from collections.abc import Sequence

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.errors import Problem
from os_sdlc.hosts.grants import Grants
from os_sdlc.ledger.location import Location
from os_sdlc.model import Node


class Launch(NamedTuple):
    """A headless agent that the runner wants."""

    node: Node
    directory: str
    location: Location
    arguments: Sequence[str]  # the person's own, for this host
    identity: Sequence[tuple[str, str]] = ()  # the variables by which its commands are known as its
    session_id: str | None = None  # of the session to go on with, under the same restrictions
    budget_usd: float | None = None  # the most that this process may spend
    grants: Grants = Grants()


def restriction_lost(message: str, remedy: str) -> Problem:
    return Problem("restriction_lost", message, remedy)
