"""Whose fault a failing check is. Values in, a value out: the caller runs the checks."""

from collections.abc import Callable
from typing import NamedTuple


class Finding(NamedTuple):
    passed: int  # how many commits, from the first, may land
    next_is_guilty: bool = False
    last_was_flaky: bool = False  # it failed, and then it passed
    base_is_red: bool = False


def blame(
    commits: int, passes: Callable[[int], bool], base_is_red: Callable[[], bool], reruns: int
) -> Finding:
    """For a stack of commits whose top has failed. `passes(n)` checks the base with the first n."""

    def passes_on_a_rerun(count: int) -> bool:
        return any(passes(count) for _ in range(reruns))

    # A lone commit is confirmed at once. Of several, only the first that fails is worth a rerun.
    if commits == 1 and passes_on_a_rerun(1):
        return Finding(1, last_was_flaky=True)
    if base_is_red():
        return Finding(0, base_is_red=True)
    good, bad = 0, commits
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if passes(middle) else (good, middle)
    if commits > 1 and passes_on_a_rerun(bad):
        return Finding(bad, last_was_flaky=True)
    return Finding(good, next_is_guilty=True)
