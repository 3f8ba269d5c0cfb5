"""Where on its map an implementation has been."""

from collections import Counter, defaultdict
from typing import NamedTuple

from os_sdlc.api.web_page import Edge, Journey
from os_sdlc.model.rows import History
from os_sdlc.views import wording


class Trail(NamedTuple):
    routes: Counter[tuple[str, str, str]]  # from a node, by a verdict, to a node
    visits: dict[str, set[int]]
    tones: dict[str, str]  # by the latest dispatch of each node

    def times_taken(self, edge: Edge) -> int:
        return self.routes[edge.source, edge.verdict, edge.target]

    def times_at(self, *names: str) -> int:
        return len({visit for name in names for visit in self.visits.get(name, ())})


def trail_of(history: History, journey: Journey) -> Trail:
    visits, tones = defaultdict(set), {}
    for dispatch in history["dispatches"]:
        visits[dispatch["node"]].add(dispatch["visit"])
        tones[dispatch["node"]] = wording.tone(dispatch)
    return Trail(Counter(journey.routes), visits, tones)
