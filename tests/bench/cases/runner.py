"""The headless runner: what it costs to start, for each step, and in memory."""

import shlex
from functools import partial

from tests.bench import report
from tests.bench.lab import expect
from tests.bench.report import at_most, ratio
from tests.bench.repository import HANDOFF, Repository, chain
from tests.bench.seeding import multiply

FURTHER_STEPS = 30
AGENTS = 200
_AGENT = f"echo {shlex.quote(HANDOFF)}; echo 'verdict: done'"


def steps(lab):
    repository = Repository(lab)

    def run(map):
        done = repository.call("run", repository.start(map), "--agent-command", _AGENT)
        [row] = done.json["implementations"]
        expect(row["implementation_state"] == "complete" and not row["last_failure"], done)
        return done.cost

    for kind, node in {"command": {"verdict": "pass", "run": "true"}, "agent": {}}.items():
        short, long = chain(1, **node), chain(1 + FURTHER_STEPS, **node)
        shorts, floors, longs = lab.alternate(partial(run, short), lab.floor, partial(run, long))
        further = [(many - one) / FURTHER_STEPS for many, one in zip(longs, shorts, strict=True)]
        yield ratio(f"`run`, one {kind} step", shorts, "the floor", floors, at_most(3))
        yield ratio(
            f"`run`, each further {kind} step",
            further,
            "the floor",
            floors,
            at_most(0.25),
        )


def memory(lab):
    """The highest of many runs, since the peak depends on how the agents' ends fall together."""
    highest = max(lab.weigh(_all_at_once(lab)) for _ in range(lab.pairs))
    yield report.memory(f"`run`, {AGENTS} agents at once", highest, 64)


def _all_at_once(lab):
    repository = Repository(lab)
    repository.start({"nodes": {"work": {"deadline_minutes": 5, "edges": {"done": "complete"}}}})
    multiply(repository, AGENTS)
    # No agent ends until all have arrived, so they can only complete if they ran at once.
    agent = f"""
        cd {shlex.quote(str(lab.folder()))} && touch "$OS_SDLC_DISPATCH"
        until set -- *; [ $# -eq {AGENTS} ]; do sleep 0.5; done
        {_AGENT}
    """

    def run():
        done = repository.call("run", "--jobs", AGENTS, "--agent-command", agent)
        states = [row["implementation_state"] for row in done.json["implementations"]]
        expect(states == ["complete"] * AGENTS, done)
        return done.cost

    return run
