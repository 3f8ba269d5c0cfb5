"""Results beside their targets, as Markdown."""

import operator
import os
import platform
import re
import sqlite3
from pathlib import Path
from statistics import median
from typing import NamedTuple

from os_sdlc import __version__

_RELATIONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}


class Target(NamedTuple):
    relation: str
    bound: float

    def __str__(self):
        return f"{self.relation} {self.bound}"


def at_most(bound):
    return Target("≤", bound)


def below(bound):
    return Target("<", bound)


def at_least(bound):
    return Target("≥", bound)


class Row(NamedTuple):
    what: str
    measured: str
    baseline: str
    value: float
    target: Target | None  # None for a figure that is only reported

    @property
    def missed(self):
        target = self.target
        return bool(target) and not _RELATIONS[target.relation](self.value, target.bound)


def ratio(what, costs, baseline, baseline_costs, target=None):
    """The median of each pair's ratio: the machine's speed drifts less within a pair."""
    value = median(map(operator.truediv, costs, baseline_costs))
    return Row(what, _time(costs), f"{baseline}, {_time(baseline_costs)}", value, target)


def memory(what, mebibytes, limit):
    return Row(f"{what}: peak memory", f"{mebibytes:.1f} MiB", "", mebibytes, below(limit))


def tally(what, number, target=None):
    return Row(what, f"{number:g}", "", number, target)


def _time(costs):
    seconds = median(costs)
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


def table(rows):
    lines = [("Case", "Median", "Baseline", "Ratio", "Target", "Met"), ("---",) * 6]
    for row in rows:
        shown = f"{row.value:.2f}" if row.baseline else ""
        met = "**no**" if row.missed else "yes" if row.target else ""
        lines.append((row.what, row.measured, row.baseline, shown, str(row.target or ""), met))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def conditions(pairs):
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{_processor()}, {os.cpu_count()} cores, {gibibytes:.0f} GiB, {platform.system()} "
        f"{platform.release()}; Python {platform.python_version()}, SQLite "
        f"{sqlite3.sqlite_version}, os-sdlc {__version__}; "
        f"medians of up to {pairs} alternating pairs."
    )


def _processor():
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.+)", listing.read_text())
    return named[1] if named else platform.machine()
