"""A ledger that has grown for years, against a new or a small one.

What lists finished tasks is compared with a small ledger, which lists as many: a new one has none.
"""

from contextlib import ExitStack
from functools import cache, partial

from bench.cases.page import served
from bench.lab import expect
from bench.report import at_most, memory, ratio
from bench.repository import TASK, Repository
from bench.seeding import DISPATCHES_EACH, with_history
from bench.trials import StepLoop

SETTLED = 1_000_000
LARGE, SMALL, NEW = f"{SETTLED:,} dispatches", "a small ledger", "a new ledger"


@cache
def _loops(lab):
    large = with_history(lab, SETTLED // DISPATCHES_EACH)
    counted = large.sql("SELECT count(*) FROM dispatches WHERE settled_at IS NOT NULL")
    expect(counted == [(SETTLED,)], counted)
    repositories = {LARGE: large, SMALL: with_history(lab, 100), NEW: Repository(lab)}
    return {name: StepLoop(repository) for name, repository in repositories.items()}


def _compare(lab, what, trials, baseline, target):
    larges, others = lab.alternate(trials[LARGE], trials[baseline])
    return ratio(f"{what}, {LARGE}", larges, baseline, others, target)


def step_loop(lab):
    for what, method, baseline in (
        ("`subagent-stop`", StepLoop.stop, NEW),
        ("`next-step ID`", StepLoop.next_step_by_id, NEW),
        ("`next-step`", StepLoop.next_step, SMALL),
        ("`status`", StepLoop.status, SMALL),
        ("`hook claude`", StepLoop.late_hook, NEW),
    ):
        trials = {name: partial(method, loop) for name, loop in _loops(lab).items()}
        yield _compare(lab, what, trials, baseline, at_most(1.1))
        yield memory(f"{what}, {LARGE}", lab.weigh(trials[LARGE]), 40)


def board(lab):
    with ExitStack() as servers:
        trials = {
            name: partial(
                servers.enter_context(served(lab, _loops(lab)[name].repository)), "/", TASK
            )
            for name in (LARGE, SMALL)
        }
        yield _compare(lab, "`web`, GET /", trials, SMALL, at_most(2))


def stats(lab):
    """Both ledgers have the same last day, so only reading the older history would cost more."""

    def last_day(repository):
        done = repository.call("stats", "--since", "1d")
        visits = sum(each["visits"] for each in done.json["maps"])
        expect(900 < visits < 1000 + 2 * lab.pairs, done)
        return done.cost

    trials = {name: partial(last_day, _loops(lab)[name].repository) for name in (LARGE, SMALL)}
    yield _compare(lab, "`stats --since 1d`", trials, SMALL, at_most(2))
