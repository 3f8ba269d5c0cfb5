"""A short night, and guards of landing whose absence its checker must notice."""

from os_sdlc.model import PASS, Outcome
from os_sdlc.workflow.landing.checks import Checker
from tests.stress.night import shop
from tests.stress.night.trial import night


def test_a_short_night_breaks_no_rule(each_database, project):
    trial = night(project, seed=1, kills=60, tasks=10)
    assert trial.violations == []
    assert "pass" in trial.figures["land nodes ended with"]


def test_without_the_check_the_base_is_red(project, monkeypatch):
    tasks = [{"task": f"seat t{n}", "map": "by-hand"} for n in range(4)]
    monkeypatch.setattr(shop, "backlog", lambda random, first, count: tasks)
    # The workers are forked, so they inherit this.
    monkeypatch.setattr(Checker, "_script", lambda *_, **__: Outcome(PASS))
    violations = night(project, seed=1, kills=1, tasks=4).violations
    assert any("the base was red" in each for each in violations), violations
