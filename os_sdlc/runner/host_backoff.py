"""Which hosts may start no agents for now, and why. Commands and the other hosts go on.

A hold that has an end is lifted then if the host named that time. If the time was our guess, one
agent goes first, on trial, and the rest follow when it gets through.
"""

import threading
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime, timedelta
from typing import NamedTuple

from os_sdlc.hosts.session import Report
from os_sdlc.model import Cause
from os_sdlc.text import one_line

COMMAND_HOST = "command"  # what --agent-command is recorded as
LOOK_AGAIN = timedelta(minutes=15)
_IN_A_ROW = 3
_AT_ONCE = timedelta(seconds=10)
_GOT_THROUGH = timedelta(minutes=1)  # a usage limit refuses the first request, long before this

_WHAT_HAPPENED = {
    Cause.USAGE_LIMIT: "a usage limit or quota was hit",
    Cause.LOGGED_OUT: "the login was lost",
    Cause.API_ERROR: f"the API failed {_IN_A_ROW} agents in a row",
    None: f"{_IN_A_ROW} agents in a row failed at once, in the same way",
}


class WaitPolicy(NamedTuple):
    """What the person asked the run to wait for."""

    max_wait: timedelta | None = None  # for a usage limit; None if it waits for none
    watches: bool = False
    falls_back: bool = False  # if so, the run may outlast a limit that it does not wait for

    def waits_out(self, report: Report) -> bool:
        """A run that watches also waits for credits. Otherwise each trial would fail a task."""
        return report.can_be_waited_out or (self.watches and report.cause == Cause.USAGE_LIMIT)

    def is_spent_by(self, waited: timedelta) -> bool:
        return not self.max_wait or waited >= self.max_wait


class Exit(NamedTuple):
    """How an agent's process ended by itself."""

    report: Report
    status: int
    settled: bool  # by itself, or by its last words
    launched_at: datetime


class Hold:
    def __init__(
        self,
        host: str,
        cause: Cause | None,
        error: str,
        since: datetime,
        until: datetime | None,  # None for the rest of the run
        is_a_guess: bool,
    ) -> None:
        self.host, self.cause, self.error = host, cause, error
        self.since, self.until, self.is_a_guess = since, until, is_a_guess
        self.resets_at: datetime | None = None  # it ends then, even if the run won't wait for that
        self.on_trial = False
        self.tried_at: datetime | None = None  # set while the agent on trial runs

    def in_words(self) -> str:
        where = "" if self.host == COMMAND_HOST else f" on {self.host}"
        what = f"{_WHAT_HAPPENED[self.cause]}, so no more agents"
        error = one_line(self.error)
        if not (end := self.until or self.resets_at):
            return f"{what} were started{where} ({error})"
        return f"{what} start{where} until {clock_time(end)} ({error})"


def clock_time(moment: datetime) -> str:
    local = moment.astimezone()
    return f"{local:%H:%M}" if local.date() == datetime.now().date() else f"{local:%a %d %b %H:%M}"


class HostBackoff:
    """One for each run. Its threads share it."""

    def __init__(self, patience: WaitPolicy) -> None:
        self.patience = patience
        self._turn = threading.Lock()
        self._holds: dict[str, Hold] = {}
        self._failures: defaultdict[str, list[str]] = defaultdict(list)  # alike, and in a row

    def all(self) -> list[Hold]:
        with self._turn:
            return list(self._holds.values())

    def on(self, host: str) -> Hold | None:
        return self._holds.get(host)

    def lets_one_start(self, host: str) -> bool:
        hold = self.on(host)
        return not hold or (hold.on_trial and not hold.tried_at)

    def admit(self, host: str, running: ExitStack, now: datetime) -> bool:
        """Whether an agent may start. If it is the one on trial, that lasts as `running` does."""
        with self._turn:
            if not self.lets_one_start(host):
                return False
            if hold := self.on(host):
                hold.tried_at = now
                running.callback(setattr, hold, "tried_at", None)
            return True

    def learn(self, host: str, exit: Exit, now: datetime) -> Hold | None:
        """Return the hold that this exit brings about, if it does."""
        with self._turn:
            cause, before = exit.report.cause, self.on(host)
            is_a_pattern = self._is_one_too_many(host, exit, now)
            if cause in (Cause.USAGE_LIMIT, Cause.LOGGED_OUT) or is_a_pattern:
                hold = self._holds[host] = _the_longer(before, self._hold_for(host, exit, now))
                hold.resets_at = self._reset_after(before, exit.report, now)
                return hold
            # An agent that began before the hold proves nothing.
            if before and before.tried_at and exit.launched_at >= before.tried_at:
                del self._holds[host]
            return None

    def review(self, now: datetime) -> list[Hold]:
        """Let time pass. Return the holds that this changed."""
        with self._turn:
            return [hold for hold in list(self._holds.values()) if self._review(hold, now)]

    def _review(self, hold: Hold, now: datetime) -> bool:
        if not hold.until:
            if has_reset := hold.resets_at is not None and hold.resets_at <= now:
                del self._holds[hold.host]
            return has_reset
        is_over = hold.until <= now and not hold.is_a_guess
        got_through = hold.tried_at and now - hold.tried_at > _GOT_THROUGH
        if is_over or (got_through and hold.cause == Cause.USAGE_LIMIT):
            del self._holds[hold.host]
        elif hold.on_trial:
            return False
        elif hold.until <= now:
            hold.on_trial = True
        elif not self.patience.watches and self.patience.is_spent_by(now - hold.since):
            hold.until = None
        else:
            return False
        return True

    def _reset_after(self, before: Hold | None, report: Report, now: datetime) -> datetime | None:
        if not (self.patience.falls_back and report.can_be_waited_out):
            return None
        named = filter(None, (before.resets_at if before else None, report.resets_at))
        return max((each for each in named if each > now), default=None)

    def _is_one_too_many(self, host: str, exit: Exit, now: datetime) -> bool:
        failed = exit.status and not exit.settled and host != COMMAND_HOST
        if exit.report.cause == Cause.API_ERROR:  # it may come after minutes, worded differently
            how = str(Cause.API_ERROR)
        elif failed and not exit.report.cause and now - exit.launched_at <= _AT_ONCE:
            how = exit.report.error or ""
        else:
            self._failures.pop(host, None)
            return False
        self._failures[host] = [*(each for each in self._failures[host] if each == how), how]
        return len(self._failures[host]) >= _IN_A_ROW

    def _hold_for(self, host: str, exit: Exit, now: datetime) -> Hold:
        report = exit.report
        reset = report.resets_at if report.resets_at and report.resets_at > now else None
        error = report.error or f"exit {exit.status}"
        if report.can_be_waited_out and self.patience.max_wait:
            return Hold(host, report.cause, error, now, reset or now + LOOK_AGAIN, not reset)
        until = now + LOOK_AGAIN if self.patience.watches else None
        return Hold(host, report.cause, error, now, until, is_a_guess=True)


def _the_longer(before: Hold | None, new: Hold) -> Hold:
    """Agents that ran together meet one limit in turn, and not each is told when it resets."""
    if not before:
        return new
    new.since = before.since
    if not before.until or not new.until:
        return new if before.until else before
    if before.on_trial:
        return new
    if before.is_a_guess and new.is_a_guess:
        return before
    return max(before, new, key=lambda hold: (not hold.is_a_guess, hold.until))
