"""The headless runner: what it costs to start, for each step, and in memory."""

import shlex
from functools import partial

from bench import report
from bench.lab import expect
from bench.report import at_most, ratio
from bench.repository import HANDOFF, Repository, chain
from bench.seeding import multiply

FURTHER_STEPS = 30
KINDS_OF_STEP = {"command": {"verdict": "pass", "run": "true"}, "agent": {}}
AGENTS, MOST_WEIGHINGS = 200, 5
_AGENT = f"echo {shlex.quote(HANDOFF)}; echo 'verdict: done'"


def steps(lab):
    repository = Repository(lab)
    for kind, node in KINDS_OF_STEP.items():
        short, long = trials(repository, node)
        shorts, floors, longs = lab.alternate(short, lab.floor, long)
        further = each_further(shorts, longs)
        yield ratio(f"`run`, one {kind} step", shorts, "the floor", floors, at_most(6))
        yield ratio(f"`run`, each further {kind} step", further, "the floor", floors, at_most(0.4))


def trials(repository, node):
    """A run of one such step, and a run of many."""

    def run(map):
        done = repository.call("run", repository.start(map), "--agent-command", _AGENT)
        [row] = done.json["implementations"]
        expect(row["implementation_state"] == "complete" and not row["last_failure"], done)
        return done.cost

    return [partial(run, chain(length, **node)) for length in (1, 1 + FURTHER_STEPS)]


def each_further(shorts, longs):
    return [(many - one) / FURTHER_STEPS for many, one in zip(longs, shorts, strict=True)]


def memory(lab):
    """The highest of several runs, since the peak depends on how the agents' ends fall together."""
    highest = max(lab.weigh(_all_at_once(lab)) for _ in range(min(lab.pairs, MOST_WEIGHINGS)))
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
        done = repository.call(
            "run", "--jobs", AGENTS, "--share-directory", "--agent-command", agent
        )
        states = [row["implementation_state"] for row in done.json["implementations"]]
        expect(states == ["complete"] * AGENTS, done)
        return done.cost

    return run
