"""Whose fault a failing check is, wherever in a batch the fault lies."""

import pytest

from os_sdlc.workflow.landing.blame import Finding, blame


def judge(commits, *, bad=None, flakes=(), reruns=1):
    """Return the verdict, and how many runs it took. `flakes` are the runs that fail by chance."""
    runs = [commits]

    def passes(count):
        runs.append(count)
        return len(runs) not in flakes and (bad is None or count < bad)

    return blame(commits, passes, lambda: not passes(0), reruns), len(runs)


@pytest.mark.parametrize("bad", range(1, 17))
def test_one_bad_task_of_sixteen_is_found_in_seven_runs(bad):
    assert judge(16, bad=bad) == (Finding(bad - 1, next_is_guilty=True), 7)


@pytest.mark.parametrize("flake", range(3, 8))
def test_a_flake_while_halving_blames_nobody_else(flake):
    for bad in range(1, 17):
        verdict, _ = judge(16, bad=bad, flakes=[flake])
        assert verdict.passed == bad - 1 if verdict.next_is_guilty else verdict.passed < bad


@pytest.mark.parametrize(("reruns", "passed"), [(0, 0), (1, 0), (2, 1)])
def test_a_failure_is_confirmed_as_often_as_the_settings_say(reruns, passed):
    flakes = [2] if reruns else []
    assert judge(1, flakes=flakes, reruns=reruns)[0].passed == passed
