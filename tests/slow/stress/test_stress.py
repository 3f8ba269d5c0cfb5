"""A short stress run, and faults that its checker must notice."""

import inspect

from os_sdlc.ledger import dispatches
from os_sdlc.model import Node
from os_sdlc.workflow.handoffs import late
from tests.stress.trial import stress


def test_a_crowd_that_is_killed_at_random_breaks_no_rule(each_database, project):
    trial = stress(project, seed=1, kills=50)
    assert trial.violations == []
    assert trial.figures["kills inside a write transaction"] > 0
    assert trial.figures["routes"] > 0


def noticed(project, complaint):
    """A short run may never meet the fault, so more follow until one does."""
    trials = (stress(project, seed, kills=15) for seed in range(1, 20))
    return any(complaint in violation for trial in trials for violation in trial.violations)


def test_without_the_guard_a_dispatch_settles_twice(each_database, project, monkeypatch):
    source = inspect.getsource(dispatches.settle_if_pending)
    assert "AND state = 'pending'" in source
    mutant = dict(vars(dispatches))
    exec(source.replace("AND state = 'pending'", ""), mutant)
    # The workers are forked, so they inherit this.
    monkeypatch.setattr(dispatches, "settle_if_pending", mutant["settle_if_pending"])
    assert noticed(project, "was settled 2 times")


def test_a_wrong_edge_is_noticed(project, monkeypatch):
    monkeypatch.setattr(Node, "target", lambda node, verdict: "complete")
    assert noticed(project, "was misrouted")


def test_a_lost_handoff_is_noticed(project, monkeypatch):
    monkeypatch.setattr(late, "keep_late", lambda *arguments: None)
    assert noticed(project, "the content is lost")
