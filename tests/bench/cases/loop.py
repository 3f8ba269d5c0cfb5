"""The step loop and the hooks on a new ledger, against the floor."""

from unittest.mock import patch

from tests.bench.claude import Agent
from tests.bench.installing import Unavailable
from tests.bench.lab import expect
from tests.bench.report import at_most, ratio
from tests.bench.repository import Repository
from tests.bench.trials import StepLoop
from tests.support.postgres import Server, find_programs


def _in_floors(lab, what, trial, target=None):
    costs, floors = lab.alternate(trial, lab.floor)
    return ratio(what, costs, "the floor", floors, target)


def step(lab):
    loop = StepLoop(Repository(lab))
    target = at_most(2.5, goal=1.5)
    yield _in_floors(lab, "`subagent-stop`, claimed, with a transcript", loop.stop, target)
    yield _in_floors(lab, "`subagent-stop`, unclaimed", loop.stop_unclaimed, target)
    yield _in_floors(lab, "`status`", loop.status, at_most(3))
    yield _in_floors(lab, "`next-step`", loop.next_step)


def hooks(lab):
    bare = Repository(lab)
    agent = Agent.in_session(bare.session)
    yield _in_floors(lab, "`hook claude`, no ledger", lambda: bare.hook(agent), at_most(1.3))
    expect(not bare.ledger.parent.exists(), "the hook made a ledger")
    loop = StepLoop(Repository(lab))
    yield _in_floors(lab, "`hook claude`, a late SubagentStop", loop.late_hook, at_most(2.3))


def postgres(lab):
    if not find_programs():
        raise Unavailable("PostgreSQL is missing")
    with (
        Server(durable=True) as server,
        patch.dict(lab.environment, OS_SDLC_DB=server.new_database()),
    ):
        loop = StepLoop(Repository(lab))
        yield _in_floors(lab, "`subagent-stop`, PostgreSQL on loopback", loop.stop)
        yield _in_floors(lab, "`status`, PostgreSQL on loopback", loop.status)
        expect(not loop.repository.ledger.exists(), "the commands used a file")
