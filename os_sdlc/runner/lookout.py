"""Watching the ledger and the clock at next to no cost, while nothing of ours runs."""

import math
import time
from datetime import datetime

from os_sdlc.ledger import changes
from os_sdlc.ledger.connection import Row
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.workflow.sweep import swept

_SWEEP_SECONDS = 5
_LOOK_ANYWAY_SECONDS = 60  # a host's files and its login change with no event


class Lookout:
    def __init__(self, step_runner: StepRunner) -> None:
        self._step_runner = step_runner
        self._ledger = step_runner.ledger
        self._mark: Row | None = None
        self._swept_at = self._looked_at = -math.inf
        self._said: dict[str, str] = {}  # of each host's hold

    def has_news(self) -> bool:
        """Whether `look` is worth its cost. As a rule this is one small query."""
        if time.monotonic() - self._looked_at > _LOOK_ANYWAY_SECONDS:
            return True
        if time.monotonic() - self._swept_at > _SWEEP_SECONDS:
            self._sweep()
        with self._ledger.reading() as tx:
            if changes.mark(tx) != self._mark:
                return True
        if not (self._step_runner.holds.all() or self._step_runner.waiting):
            return False
        now = self._ledger.now()  # not a timer, which would stop while the machine sleeps
        return self._review_holds(now) or self._step_runner.waiting.any_waited_too_long(now)

    def look(self) -> datetime:
        """Sweep, and bring the holds and the waits up to date. Return the time."""
        now = self._sweep()
        with self._ledger.reading() as tx:
            self._mark, self._looked_at = changes.mark(tx), time.monotonic()
        self._review_holds(now)
        self._step_runner.waiting.tend(now)
        return now

    def _sweep(self) -> datetime:
        self._swept_at = time.monotonic()
        return swept(self._ledger)

    def _review_holds(self, now: datetime) -> bool:
        changed = self._step_runner.holds.review(now)
        for hold in changed:
            self._step_runner.launcher.check_again(hold.host)
        said, self._said = self._said, {}
        for hold in self._step_runner.holds.all():
            words = self._said[hold.host] = hold.in_words()
            if words != said.get(hold.host):
                self._step_runner.progress.held_up(None, words)
        return bool(changed)
