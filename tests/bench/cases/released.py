"""The checkout against the first release, so that new features do not slow a step unseen."""

from functools import partial

from tests.bench.cases.runner import KINDS_OF_STEP, each_further, trials
from tests.bench.installing import install_release
from tests.bench.lab import Lab
from tests.bench.report import at_most, ratio
from tests.bench.repository import Repository
from tests.bench.trials import StepLoop
from tests.support.released import FORMATS

_COMMIT = FORMATS["0001"]
_BASELINE = f"release {_COMMIT}"
_TRIALS = {
    "`subagent-start`": StepLoop.start,
    "`subagent-stop`, claimed, with a transcript": StepLoop.stop,
    "`subagent-stop`, unclaimed": StepLoop.stop_unclaimed,
    "`next-step`": StepLoop.next_step,
    "`status`": StepLoop.status,
    "`hook claude`, a late SubagentStop": StepLoop.late_hook,
}


def _repositories(lab):
    """One for the checkout, and one for the release."""
    return Repository(lab), Repository(Lab(lab.folder(), install_release(_COMMIT), lab.pairs))


def step(lab):
    ours, released = map(StepLoop, _repositories(lab))
    for what, trial in _TRIALS.items():
        costs, released_costs = lab.alternate(partial(trial, ours), partial(trial, released))
        yield ratio(what, costs, _BASELINE, released_costs, at_most(1))


def run(lab):
    """Its targets are in floors, since the release's runner does less at each step."""
    ours, released = _repositories(lab)
    for kind, node in KINDS_OF_STEP.items():
        costs = lab.alternate(*trials(ours, node), *trials(released, node))
        further, released_further = each_further(*costs[:2]), each_further(*costs[2:])
        yield ratio(f"`run`, one {kind} step", costs[0], _BASELINE, costs[2])
        yield ratio(f"`run`, each further {kind} step", further, _BASELINE, released_further)
