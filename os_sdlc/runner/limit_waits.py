"""The dispatches that wait for a usage limit. Each keeps its lock, and has no process or thread."""

from contextlib import ExitStack, suppress
from datetime import datetime, timedelta

from os_sdlc.errors import Problem
from os_sdlc.hosts.session import Report
from os_sdlc.ledger import dispatches, tasks
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model import Cause, Dispatch
from os_sdlc.model.observer import Observer
from os_sdlc.runner.budget import Budget
from os_sdlc.runner.host_backoff import HostBackoff, clock_time
from os_sdlc.runner.launcher import Player
from os_sdlc.system.locks import Lock
from os_sdlc.text import duration
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.scheduling import scheduler


class Waiting:
    def __init__(
        self,
        dispatch: Dispatch,
        player: Player,  # it goes on there, wherever new steps go by then
        report: Report,  # of the process that met the limit
        lock: Lock,
        keeping: ExitStack,  # closes the lock
        since: datetime,
        waited_before: timedelta,
    ) -> None:
        self.dispatch, self.player, self.report = dispatch, player, report
        self.host = player.name
        self.lock, self.keeping = lock, keeping
        self.since, self.waited_before = since, waited_before
        self.is_paused = False

    def waited(self, now: datetime) -> timedelta:
        return self.waited_before + (now - self.since)


class LimitWaits:
    """One for each run. Its threads share it."""

    def __init__(
        self, ledger: Ledger, holds: HostBackoff, budget: Budget, progress: Observer
    ) -> None:
        self._ledger = ledger
        self._holds = holds
        self._budget = budget
        self._progress = progress
        self._waiting: dict[int, Waiting] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def __contains__(self, dispatch_id: int) -> bool:
        return dispatch_id in self._waiting

    def add(self, waiting: Waiting) -> None:
        self._waiting[waiting.dispatch.id] = waiting

    def take(self, waiting: Waiting) -> bool:
        """Return False if another thread came first."""
        return self._waiting.pop(waiting.dispatch.id, None) is not None

    def due(self) -> list[Waiting]:
        """Those that could go on now, the oldest first."""
        return [each for each in self._all() if self._could_go_on(each)]

    def goes_first_on(self, host: str) -> bool:
        return any(each.host == host and not each.is_paused for each in self._all())

    def any_waited_too_long(self, now: datetime) -> bool:
        return any(self._holds.patience.is_spent_by(each.waited(now)) for each in self._all())

    def tend(self, now: datetime) -> None:
        """Catch up with the ledger and the holds: cancellations, pauses, and waits that change."""
        if not (all_waiting := self._all()):
            return
        with self._ledger.reading() as tx:
            pending = {each.id for each in dispatches.pending(tx)}
            ids = {each.dispatch.task_id for each in all_waiting}
            paused = {id for id in ids if scheduler.is_paused(tx, tasks.get(tx, id))}
        for each in all_waiting:
            each.is_paused = each.dispatch.task_id in paused
            hold = self._holds.on(each.host)
            if each.dispatch.id not in pending:
                self._end(each, "it was settled", Cause.USAGE_LIMIT)
            elif self._budget.is_spent:
                self._end(each, "its run had spent its budget", Cause.BUDGET)
            elif why := self._why_give_up(each, now):
                self._end(each, why, Cause.USAGE_LIMIT)
            elif hold and hold.until and hold.until != each.dispatch.resumes_at:
                self._move(each, hold.until, now)
            elif each.is_paused and not hold:
                self._progress.held_up(each.dispatch.task_id, "waits to be unpaused")

    def close(self) -> None:
        """Fail those that still wait."""
        why = "its runner was interrupted while it waited for a usage limit to reset"
        for each in self._all():
            with suppress(Problem, OSError):
                self._end(each, why, Cause.USAGE_LIMIT)

    def announce(self, waiting: Waiting) -> None:
        dispatch = waiting.dispatch
        until = clock_time(dispatch.resumes_at or waiting.since)
        news = f"{dispatch.node} (dispatch {dispatch.id}) waits for a usage limit, until {until}"
        self._progress.held_up(dispatch.task_id, news)

    def _all(self) -> list[Waiting]:
        return [waiting for _, waiting in sorted(self._waiting.copy().items())]

    def _could_go_on(self, waiting: Waiting) -> bool:
        has_room = self._holds.lets_one_start(waiting.host) and self._budget.has_a_share_left
        return has_room and not waiting.is_paused

    def _why_give_up(self, waiting: Waiting, now: datetime) -> str | None:
        hold, waited = self._holds.on(waiting.host), waiting.waited(now)
        is_held_up = waiting.is_paused or (hold and not hold.on_trial)
        if (hold and not hold.until) or (is_held_up and self._holds.patience.is_spent_by(waited)):
            length = duration(waited.total_seconds())
            return f"it waited {length} for a usage limit: {waiting.report.error}"
        return None

    def _move(self, waiting: Waiting, until: datetime, now: datetime) -> None:
        with self._ledger.transaction() as tx:
            dispatch = dispatches.lock(tx, waiting.dispatch.id)
            if dispatch.resumes_at:
                waiting.dispatch = claims.wait_for_limit(tx, dispatch, until, now)
        self.announce(waiting)

    def _end(self, waiting: Waiting, why: str, cause: Cause) -> None:
        if not self.take(waiting):
            return
        with waiting.keeping:  # if this can't be stored, the reaper finds the lock free
            now = self._ledger.now()
            with self._ledger.transaction() as tx:
                dispatch = dispatches.lock(tx, waiting.dispatch.id)
                ended = claims.give_up_limit_wait(
                    tx, dispatch, why, cause, waiting.report.message, now
                )
        self._progress.dispatch_changed(ended)
