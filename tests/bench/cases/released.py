"""The step loop against the first release's, so that new features do not slow a step."""

from functools import partial

from tests.bench.installing import install_release
from tests.bench.lab import Lab
from tests.bench.report import at_most, ratio
from tests.bench.repository import Repository
from tests.bench.trials import StepLoop
from tests.support.released import FORMATS

_TRIALS = {
    "`subagent-start`": StepLoop.start,
    "`subagent-stop`, claimed, with a transcript": StepLoop.stop,
    "`subagent-stop`, unclaimed": StepLoop.stop_unclaimed,
    "`next-step`": StepLoop.next_step,
    "`status`": StepLoop.status,
    "`hook claude`, a late SubagentStop": StepLoop.late_hook,
}


def step(lab):
    commit = FORMATS["0001"]
    then = StepLoop(Repository(Lab(lab.folder(), install_release(commit), lab.pairs)))
    now = StepLoop(Repository(lab))
    for what, trial in _TRIALS.items():
        costs, released_costs = lab.alternate(partial(trial, now), partial(trial, then))
        yield ratio(what, costs, f"release {commit}", released_costs, at_most(1))
