"""What `simulate` finds."""

from typing import TypedDict


class Branch(TypedDict):
    node: str
    verdict: str
    brief: str | None


class Visit(TypedDict):
    node: str
    verdict: str | None  # None if the walk ended inside its child
    target: str | None
    reason: str | None  # set if the visit was refused
    brief: str | None  # an agent's, if briefs were asked for
    branches: list[Branch]
    child: "Walk | None"


class Walk(TypedDict):
    map: str
    path: list[Visit]
    implementation_state: str
