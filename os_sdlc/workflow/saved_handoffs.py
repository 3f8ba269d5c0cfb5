"""Storing the handoffs that were saved while the ledger could not take them."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem
from os_sdlc.ledger import dispatches, events
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Source
from os_sdlc.system.locks import discard
from os_sdlc.workflow.saved_file import Saved, set_aside
from os_sdlc.workflow.sleep import moves_deadlines
from os_sdlc.workflow.submissions import Submission, submit

_EVENT = "handoff_recovered"


class SavedHandoffs:
    """Reads the files, and sorts them by whether they were saved before their deadlines."""

    def __init__(self, ledger: Ledger, paths: Iterable[str], now: datetime) -> None:
        self._ledger = ledger
        self._now = now
        self.in_time: list[Saved] = []
        self.late: list[Saved] = []
        self.settled: list[Submission] = []  # those that settled their dispatches
        self.owed: set[int] = set()  # dispatches with a handoff that the ledger still can't take
        readable = filter(None, (_read(ledger, path) for path in paths))
        for saved in sorted(readable, key=lambda each: each.earliest):
            with ledger.reading() as tx:
                dispatch, skew = dispatches.find(tx, saved.submission.dispatch_id), tx.skew()
                # A sleep that has moved the deadline since must not put a late handoff in time.
                slept = saved.slept_since if moves_deadlines(tx) else 0
            if not dispatch or not _is_for(saved, dispatch, skew):
                _reject(ledger, saved.path, "its dispatch is not in this ledger")
            elif dispatch.overdue(_moment(saved.latest + slept, skew)):
                self.late.append(saved)
            else:
                self.in_time.append(saved)

    def store(self, files: Iterable[Saved]) -> None:
        for saved in files:
            try:
                with self._ledger.transaction() as tx:
                    settled = _store_once(tx, saved, self._now)
            except LedgerAway:
                raise  # or the caller might get through next, and fail the dispatch as unsettled
            except Exception as error:  # one handoff's trouble must not stop every command
                self._put_off(saved, error)
            else:
                discard(saved.path)
                self.settled += [saved.submission] if settled else []

    def _put_off(self, saved: Saved, error: Exception) -> None:
        full = isinstance(error, Problem) and error.code == "ledger_full"
        if full or isinstance(error, LedgerReadOnly):
            self.owed.add(saved.submission.dispatch_id)
        else:
            self._ledger.warn(f"the handoff in {saved.path} can't be stored yet: {error}")


def _read(ledger: Ledger, path: str) -> Saved | None:
    try:
        return Saved(path)
    except (ValueError, RecursionError):
        _reject(ledger, path, "it is damaged")
    except OSError:
        pass  # another command has just stored it, or it is not ours to read
    return None


def _is_for(saved: Saved, dispatch: Dispatch, skew: timedelta) -> bool:
    """A ledger that is made anew gives out the same ids again."""
    if saved.dispatch_created_at:
        return dispatch.created_at == saved.dispatch_created_at
    return dispatch.created_at <= _moment(saved.earliest, skew)


def _moment(seconds: float, skew: timedelta) -> datetime:
    return datetime.fromtimestamp(seconds, UTC) + skew


def _store_once(tx: Transaction, saved: Saved, now: datetime) -> bool:
    """Return whether it settled its dispatch.

    The file outlasts the commit, so the event is what tells a second command that it is stored.
    """
    dispatch = dispatches.lock(tx, saved.submission.dispatch_id)
    detail = f"from {os.path.basename(saved.path)}"
    told = events.history(tx, dispatch.implementation_id)
    if any((each["kind"], each["detail"]) == (_EVENT, detail) for each in told):
        return False
    events.append(tx, dispatch, _EVENT, Source.AGENT, now, detail)
    return submit(tx, saved.submission, now).accepted


def _reject(ledger: Ledger, path: str, why: str) -> None:
    if aside := set_aside(path):
        ledger.warn(f"a saved handoff was not stored, since {why}; it is kept as {aside}")
