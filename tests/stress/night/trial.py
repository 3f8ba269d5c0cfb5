"""One night, and its figures."""

import time
from pathlib import Path

from tests.stress.checker import Snapshot
from tests.stress.children import KILLED
from tests.stress.crowd import Crowd
from tests.stress.night import shop
from tests.stress.night.checker import violations
from tests.stress.night.world import Night
from tests.stress.trial import Trial, tally


def night(project, seed, kills, tasks=200, *, has_a_remote=True):
    """The project must be the current directory."""
    began, repositories = time.monotonic(), shop.Shop(project, has_a_remote=has_a_remote)
    world = Night(seed, tasks, repositories)
    crowd = Crowd(world)
    crowd.run(kills)
    with project.ledger() as opened:
        ledger = Snapshot(opened)
    dispatches, events = ledger.dispatches.values(), ledger.events.values()
    landings = [each for each in dispatches if each.kind == "land"]
    noted = ("paused", "told", "queued", "taken_up", "slept", "content_kept", "not_landed")
    noted += ("approved", "reverted", "released")
    figures = {
        "seconds": round(time.monotonic() - began),
        "processes": len(crowd.log),
        "kills": crowd.kills.total(),
        "kills inside a write transaction": crowd.kills[True],
        "kills of": tally(call.command for call, result in crowd.log if result.status == KILLED),
        "tasks, with children": len(ledger.tasks),
        "dispatches": len(dispatches),
        "failed with": tally(each.cause or each.reason for each in dispatches),
        "land nodes ended with": tally(each.reason or each.verdict for each in landings),
        "events": tally(each.kind for each in events if each.kind in noted),
        "late handoffs accepted": sum(each.accepted_late for each in dispatches),
        "commits by hand": len(world.by_hand),
        "flakes": len(list(Path.home().glob("flake-*"))),
        "cheats sent back": len(list(Path.home().glob("honest-*"))),
    }
    found = violations(project, ledger, crowd.log, world, repositories)
    if crowd.kills.total() < kills:
        found.append(f"only {crowd.kills.total()} of {kills} kills landed")
    return Trial(figures, found)
