"""Where on its map an implementation has been."""

from collections import Counter, defaultdict
from typing import NamedTuple

from os_sdlc.model import route_label
from os_sdlc.model.rows import History
from os_sdlc.views import wording
from os_sdlc.views.drawings.outline import Edge


class Trail(NamedTuple):
    routes: Counter[tuple[str, str | None]]
    visits: dict[str, set[int]]
    tones: dict[str, str]  # by the latest dispatch of each node

    def times_taken(self, edge: Edge) -> int:
        return self.routes[route_label(edge.source, edge.target), edge.verdict]

    def times_at(self, *names: str) -> int:
        return len({visit for name in names for visit in self.visits.get(name, ())})


def trail_of(history: History) -> Trail:
    routed = (event for event in history["events"] if event["kind"] == "routed")
    visits, tones = defaultdict(set), {}
    for dispatch in history["dispatches"]:
        visits[dispatch["node"]].add(dispatch["visit"])
        tones[dispatch["node"]] = wording.tone(dispatch)
    return Trail(Counter((each["detail"], each["verdict"]) for each in routed), visits, tones)
