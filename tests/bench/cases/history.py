"""A ledger that has grown for years, against a new one.

A new ledger has no finished implementations to list. A small one lists as many as the large one,
which tells the cost of the ledger's size from the cost of a longer answer.
"""

from functools import cache, partial

from tests.bench.lab import expect
from tests.bench.report import at_most, memory, ratio
from tests.bench.repository import Repository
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
