"""A ledger that has grown for years, against a new one.

A new ledger has no finished implementations to list. A small one lists as many as the large one,
which tells the cost of the ledger's size from the cost of a longer answer.
"""

import re
import time
from contextlib import ExitStack, closing
from functools import cache, partial
from http.client import HTTPConnection

from tests.bench.lab import expect
from tests.bench.report import at_most, memory, ratio
from tests.bench.repository import TASK, Repository
from tests.bench.seeding import DISPATCHES_EACH, with_history
from tests.bench.trials import StepLoop

SETTLED = 1_000_000
LARGE, SMALL, NEW = f"{SETTLED:,} dispatches", "a small ledger", "a new ledger"


@cache
def _loops(lab):
    large = with_history(lab, SETTLED // DISPATCHES_EACH)
    counted = large.sql("SELECT count(*) FROM dispatches WHERE settled_at IS NOT NULL")
    expect(counted == [(SETTLED,)], counted)
    repositories = {LARGE: large, SMALL: with_history(lab, 100), NEW: Repository(lab)}
    return {name: StepLoop(repository) for name, repository in repositories.items()}


def _compare(lab, what, trials, baselines, target):
    larges, *others = lab.alternate(*(trials[name] for name in (LARGE, *baselines)))
    for name, costs in zip(baselines, others, strict=True):
        yield ratio(f"{what}, {LARGE}", larges, name, costs, target)


def step_loop(lab):
    for what, method, baselines in (
        ("`subagent-stop`", StepLoop.stop, [NEW]),
        ("`next-step ID`", StepLoop.next_step_by_id, [NEW]),
        ("`next-step`", StepLoop.next_step, [NEW, SMALL]),
        ("`status`", StepLoop.status, [NEW, SMALL]),
        ("`hook claude`", StepLoop.late_hook, [NEW]),
    ):
        trials = {name: partial(method, loop) for name, loop in _loops(lab).items()}
        yield from _compare(lab, what, trials, baselines, at_most(1.1))
        yield memory(f"{what}, {LARGE}", lab.weigh(trials[LARGE]), 40)


def board(lab):
    """Here one request is timed, since the server stays up."""

    def get(port):
        began = time.perf_counter()
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", "/")
            response = connection.getresponse()
            page = response.read().decode()
        seconds = time.perf_counter() - began
        expect(response.status == 200 and TASK in page, page)
        return seconds

    server = [lab.os_sdlc, "web", "--port", 0]
    announced = re.compile(r"http://127\.0\.0\.1:(\d+)/").search
    with ExitStack() as servers:
        trials = {}
        for name, loop in _loops(lab).items():
            serving = lab.serving(*server, cwd=loop.repository.root, ready=announced)
            trials[name] = partial(get, int(servers.enter_context(serving)[1]))
        yield from _compare(lab, "`web`, GET /", trials, [NEW, SMALL], at_most(2))


def stats(lab):
    """Both ledgers have the same last day, so only reading the older history would cost more."""

    def last_day(repository):
        done = repository.call("stats", "--since", "1d")
        visits = sum(each["visits"] for each in done.json["maps"])
        expect(900 < visits < 1000 + 2 * lab.pairs, done)
        return done.cost

    trials = {name: partial(last_day, _loops(lab)[name].repository) for name in (LARGE, SMALL)}
    yield from _compare(lab, "`stats --since 1d`", trials, [SMALL], at_most(2))
