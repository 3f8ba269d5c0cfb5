"""What it costs to watch over long transcripts, and over many agents."""

import os
import time
from functools import partial

from bench.claude import KB, MB, Agent, new_session
from bench.lab import expect
from bench.report import at_most, ratio
from bench.repository import ENDLESS, Repository
from bench.seeding import multiply
from bench.trials import StepLoop

AGENTS = 50
ACTIVE = 1000


def probe(lab):
    def trial(agent):
        done = lab.run(lab.os_sdlc, "probe", agent.transcript, "--json")
        expect((done.json["host"], done.json["turn"]) == ("claude", "in_progress"), done)
        return done.cost

    long, short = (Agent.in_session(new_session(lab)) for _ in range(2))
    long.work(1, 500 * MB)
    short.work(1, 50 * KB)
    longs, shorts = lab.alternate(partial(trial, long), partial(trial, short))
    long.transcript.unlink()
    yield ratio("`probe`, 500 MB", longs, "50 KB", shorts, at_most(1.2))


def agents(lab):
    busy, idle, single = _handed_out(lab, AGENTS), _handed_out(lab, AGENTS), _handed_out(lab, 1)
    running = [busy.claim(id, 300 * KB) for id in busy.hand_out()]

    def writing():
        _last_wrote(running, seconds_ago=0)
        return _status(busy, ["working"] * AGENTS)

    def silent():
        # The worst case: each transcript may have moved, and the pause between searches is over.
        _last_wrote(running, seconds_ago=30)
        busy.sql("UPDATE bindings SET search_at = NULL")
        return _status(busy, ["working"] * AGENTS)

    writings, idles, singles, silents = lab.alternate(
        writing,
        partial(_status, idle, ["not_started"] * AGENTS),
        partial(_status, single, ["not_started"]),
        silent,
    )
    what, none_started = f"`status`, {AGENTS} running agents", f"{AGENTS} not started"
    yield ratio(what, writings, none_started, idles, at_most(1.5))
    yield ratio(what, writings, "1 not started", singles, at_most(1.5))
    yield ratio(f"{what}, all silent for 30 s", silents, none_started, idles)


def active(lab):
    crowded = Repository(lab)
    [dispatch_id] = crowded.hand_out(crowded.start(ENDLESS))
    agent = crowded.claim(dispatch_id, 300 * KB)
    multiply(crowded, ACTIVE)
    new, idle, busy = map(StepLoop, (Repository(lab), _handed_out(lab, ACTIVE), crowded))

    def among_agents():
        _last_wrote([agent], seconds_ago=0)  # its copies share the transcript
        return busy.stop()

    idles, news, busies = lab.alternate(idle.stop, new.stop, among_agents)
    what = f"`subagent-stop`, {ACTIVE:,} active tasks"
    yield ratio(f"{what}, handed out", idles, "a new ledger", news, at_most(1.2))
    yield ratio(f"{what}, each with a running agent", busies, "a new ledger", news, at_most(1.3))


def _handed_out(lab, tasks):
    repository = Repository(lab)
    repository.hand_out(repository.start(ENDLESS))
    multiply(repository, tasks)
    return repository


def _last_wrote(agents, seconds_ago):
    moment = time.time() - seconds_ago
    for agent in agents:
        os.utime(agent.transcript, (moment, moment))


def _status(repository, activities):
    done = repository.call("status")
    expect([row["activity"] for row in done.json["implementations"]] == activities, done)
    return done.cost
