"""One stress run, and its figures."""

import time
from collections import Counter
from typing import NamedTuple

from tests.stress.actors import World
from tests.stress.checker import Snapshot, violations
from tests.stress.crowd import Crowd


class Trial(NamedTuple):
    figures: dict
    violations: list


def stress(project, seed, kills):
    """The project must be the current directory."""
    began = time.monotonic()
    crowd = Crowd(World(seed))
    crowd.run(kills)
    with project.ledger() as opened:
        ledger = Snapshot(opened)
    dispatches, events = ledger.dispatches.values(), ledger.events.values()
    routes = [each.from_node for each in events if each.kind == "routed"]
    joins = {each.node.partition(".")[0] for each in dispatches if "." in each.node}
    figures = {
        "seconds": round(time.monotonic() - began),
        "processes": len(crowd.log),
        "kills": crowd.kills.total(),
        "kills inside a write transaction": crowd.kills[True],
        "implementations": tally(each.state for each in ledger.tasks.values()),
        "dispatches": len(dispatches),
        "settled by": tally(each.settled_by for each in dispatches),
        "failed with": tally(each.reason for each in dispatches),
        "routes": len(routes),
        "routes from a parallel node": sum(name in joins for name in routes),
        "late contents kept": sum(each.kind == "content_kept" for each in events),
        "late handoffs accepted": sum(each.accepted_late for each in dispatches),
    }
    found = violations(ledger, crowd.log)
    if crowd.kills.total() < kills:
        found.append(f"only {crowd.kills.total()} of {kills} kills landed")
    return Trial(figures, found)


def tally(values):
    return ", ".join(f"{n} {value}" for value, n in Counter(filter(None, values)).most_common())
