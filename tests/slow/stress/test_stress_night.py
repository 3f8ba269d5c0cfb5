"""Short nights, and guards whose absence the checker must notice.

The night's commands are forked from the test, so they inherit what it patches.
"""

import inspect
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from os_sdlc.model import PASS, Outcome
from os_sdlc.system.descendants import MARKS_VARIABLE, Descendants
from os_sdlc.workflow.landing import land, rounds
from os_sdlc.workflow.landing.checks import Checker
from os_sdlc.workflow.landing.examine import Examination
from os_sdlc.worktrees.clean import CleanCheckout
from os_sdlc.worktrees.landing import stack
from os_sdlc.worktrees.landing.local_base import IndexLock
from tests.stress.night import shop
from tests.stress.night.trial import night


def test_a_short_night_breaks_no_rule(each_database, project):
    trial = night(project, seed=1, kills=60, tasks=10)
    assert trial.violations == []
    assert "pass" in trial.figures["land nodes ended with"]


def test_a_short_night_on_a_local_base_breaks_no_rule(project):
    assert night(project, seed=2, kills=40, tasks=6, has_a_remote=False).violations == []


@pytest.fixture
def complaints(project, monkeypatch):
    """What the checker says of a calm night with these tasks."""

    def play(*whats, map="shipped"):
        tasks = [
            {"task": f"{what} t{n}", "key": f"t{n}", "map": map} for n, what in enumerate(whats)
        ]
        monkeypatch.setattr(shop, "backlog", lambda random, first, count: tasks)
        return "\n".join(night(project, seed=1, kills=0, tasks=len(tasks)).violations)

    return play


def test_without_the_check_the_base_is_red(complaints, monkeypatch):
    monkeypatch.setattr(Checker, "_script", lambda *_, **__: Outcome(PASS))
    assert "the base was red" in complaints("seat", "seat", map="by-hand")


def test_if_the_check_sees_ignored_files_the_base_is_red(complaints, monkeypatch, project):
    def furnish(checkout):
        ignored = project.root / ".os-sdlc/worktrees/1/local"
        if ignored.exists():
            shutil.copytree(ignored, Path(checkout.path, "local"))

    monkeypatch.setattr(CleanCheckout, "furnish", furnish)
    assert "the base was red" in complaints("ignore")


def test_without_holds_each_kind_of_cheat_lands(complaints, monkeypatch):
    monkeypatch.setattr(Examination, "record", lambda *_, **__: [])
    assert complaints("cheat", "cheat", "cheat").count("landed unapproved") == 3


def test_without_its_guard_a_landing_counts_twice(complaints, monkeypatch):
    source, mutant = inspect.getsource(rounds.mark_landed), dict(vars(rounds))
    exec(source.replace("if not task.landed_at or", "if True or"), mutant)
    monkeypatch.setattr(land, "mark_landed", mutant["mark_landed"])
    assert "was recorded 2 times" in complaints("plain")


def test_if_one_side_wins_each_conflict_lines_are_lost(complaints, monkeypatch):
    monkeypatch.setattr(stack, "STRATEGY", "--strategy-option=theirs")
    assert "is not on the base" in complaints(*["append"] * 4, map="by-hand")


def test_if_strays_are_not_looked_for_processes_are_left(complaints, monkeypatch):
    monkeypatch.setattr(Descendants, "kill", lambda _: None)
    assert "the process b'sleep" in complaints("plain")


def test_a_lock_that_is_never_released_is_noticed(complaints, monkeypatch):
    monkeypatch.setattr(IndexLock, "release", lambda _: None)
    assert "index.lock was left" in complaints("plain")


def test_a_clean_checkout_that_stays_in_use_is_noticed(complaints, monkeypatch, project):
    def furnish(_):
        lock = project.root / ".git/os-sdlc-checkouts/1"
        environment = {**os.environ, MARKS_VARIABLE: "lingers"}  # so that the checker ends it
        subprocess.Popen(["flock", lock, "sleep", "999"], env=environment)

    monkeypatch.setattr(CleanCheckout, "furnish", furnish)
    assert "found the clean checkout" in complaints("plain")
