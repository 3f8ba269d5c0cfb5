"""What a gate and the runner share when they supervise a dispatch's process."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TypeVar

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Source
from os_sdlc.model.replies import Step
from os_sdlc.system import clock
from os_sdlc.workflow.engine.refusals import is_transient
from os_sdlc.workflow.steps.next_step import hand_out_next
from os_sdlc.workflow.sweep.deadlines import is_stalled, runner_has_its_verdict
from os_sdlc.workflow.sweep.sleep import allow_for_sleep
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS, swept

T = TypeVar("T")

OUTAGE_SECONDS = 300
_SWEEP_SECONDS = 4


class Watch:
    """Keeps an eye on the ledger while a process runs. Cheap to call as often as one likes."""

    def __init__(self, ledger: Ledger, dispatch: Dispatch | None, *, sweeps: bool = True) -> None:
        self._ledger = ledger
        self._sweeps = sweeps
        self._looked = self._swept = time.monotonic()
        self.dispatch = dispatch
        self.past_deadline = False  # or stalled, which ends an agent's time as well
        self._clock = clock.read()  # when the dispatch was last seen running

    def ended(self) -> bool:
        """Whether the dispatch has been settled: by its deadline, say, or by `cancel`."""
        if time.monotonic() - self._looked >= TICK_SECONDS:
            with suppress(Problem, OSError):  # our trouble with the ledger must not end the work
                self._look()
            self._looked = time.monotonic()
        return self.dispatch is not None and not self.dispatch.pending

    def look_soon(self) -> None:
        """Let the next `ended` ask the ledger."""
        self._looked -= TICK_SECONDS

    def _look(self) -> None:
        now = self._ledger.now()
        overdue = self.dispatch and self.dispatch.overdue(now)
        # `run --dispatch` has no loop that would find a stall.
        sweeps = self._sweeps or (self.dispatch and self.dispatch.idle_seconds)
        if overdue or (sweeps and time.monotonic() - self._swept >= _SWEEP_SECONDS):
            swept(self._ledger)
            self._swept = time.monotonic()
        if self.dispatch:
            with self._ledger.reading() as tx:
                self.dispatch = dispatches.get(tx, self.dispatch.id)
            self.past_deadline = self._is_out_of_time(self.dispatch, now)

    def _is_out_of_time(self, dispatch: Dispatch, now: datetime) -> bool:
        if not dispatch.pending:  # its agent may linger, and no sweep moves this deadline any more
            slept = timedelta(seconds=clock.read().sleep_since(self._clock))
            return now - slept > (dispatch.deadline_at or now)
        self._clock = clock.read()
        return dispatch.overdue(now) or self._hangs_after_its_verdict(dispatch, now)

    def _hangs_after_its_verdict(self, dispatch: Dispatch, now: datetime) -> bool:
        """A sweep fails any other stalled agent."""
        if not (dispatch.idle_seconds and runner_has_its_verdict(dispatch)):
            return False
        allow_for_sleep(self._ledger, now)
        return is_stalled(self._ledger, dispatch, now)


def store_once(ledger: Ledger, write: Callable[[Transaction, datetime], T]) -> T:
    now = swept(ledger, stalls=False)
    with ledger.transaction() as tx:
        return write(tx, now)


def store_patiently(
    ledger: Ledger,
    write: Callable[[Transaction, datetime], T],
    keep_trying: Callable[[Exception], bool] | None = None,
) -> T:
    """Store a result that only this process knows, even if the ledger is away for a while."""
    return patiently(lambda: store_once(ledger, write), keep_trying)


def patiently(
    attempt: Callable[[], T], keep_trying: Callable[[Exception], bool] | None = None
) -> T:
    """Wait out a restart or a full disk: for OUTAGE_SECONDS, or as long as `keep_trying` says."""
    give_up = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return attempt()
        except (Problem, OSError) as error:
            if not is_transient(error):
                raise
            if not (keep_trying(error) if keep_trying else time.monotonic() < give_up):
                raise
            time.sleep(TICK_SECONDS)


def steps_after(ledger: Ledger, ended: Dispatch) -> list[Step]:
    """Hand out what follows a dispatch that was run on its own."""
    return store_patiently(
        ledger, lambda tx, now: hand_out_next(tx, [ended.task_id], Source.RUNNER, now)
    )
