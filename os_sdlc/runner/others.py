"""Waiting for what another runner, a gate or an orchestrator is working on."""

import time
from datetime import datetime

from os_sdlc.ledger import dispatches, families
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.dependencies import waiting
from os_sdlc.model import Dispatch, Worker
from os_sdlc.model.observer import Observer
from os_sdlc.runner.candidates import Candidates
from os_sdlc.workflow import scheduler

_BRIEF_WAIT_SECONDS = 1  # runners that share a queue wait for each other all the time
_BETWEEN_STEPS_SECONDS = 1  # for so long, another runner's task may have no dispatch


class Others:
    def __init__(self, ledger: Ledger, ours: Candidates, progress: Observer) -> None:
        self._ledger = ledger
        self._ours = ours
        self._progress = progress
        self._awaited: dict[int, float] = {}  # since when we have waited for each dispatch
        self.saw_work_at = time.monotonic()

    def work_ahead(self, now: datetime) -> bool:
        """Whether one of ours waits for a task that is not ours to run, but is being worked on."""
        if not self._ours.blocked:
            return False
        with self._ledger.reading() as tx:
            blocked = waiting(tx, scheduler.queue(tx, self._ours.named))
            ahead = scheduler.first_in_line(tx, blocked) - self._ours.seen
            ahead.update(families.descendants(tx, ahead))  # a parent's work is its children's
            pending = [each for each in dispatches.pending(tx) if each.implementation_id in ahead]
        if self._ours.blocked - blocked.keys():  # it was freed just now
            return True
        for dispatch in pending:
            if dispatch.worker in (Worker.AGENT, Worker.COMMAND) and dispatch.taken(now):
                self.saw_work_at = time.monotonic()
                self.say_that_we_wait(dispatch)
        return bool(ahead) and time.monotonic() - self.saw_work_at < _BETWEEN_STEPS_SECONDS

    def say_what_was_not_named(self) -> None:
        """We run only what is named, since the rest may be meant for someone else."""
        blocked = self._ours.blocked
        if not (self._ours.named and blocked):
            return
        with self._ledger.reading() as tx:
            ahead = scheduler.ahead_of(tx, blocked) - self._ours.seen
            queue = scheduler.queue(tx, sorted(ahead)) if ahead else []
            left_out = [each.id for each in queue if each.id in ahead]
        if left_out:
            together = self._ledger.location.command("run", *sorted({*left_out, *blocked}))
            news = f"what is left waits for work that was not named; to run that too: {together}"
            self._progress.held_up(None, news)

    def say_that_we_wait(self, dispatch: Dispatch) -> None:
        since = self._awaited.setdefault(dispatch.id, time.monotonic())
        if time.monotonic() - since < _BRIEF_WAIT_SECONDS:
            return
        whose = "another runner or gate" if dispatch.lock_path else "an orchestrator's agent"
        news = f"waits for {dispatch.node} (dispatch {dispatch.id}), which {whose} "
        if dispatch.pending:
            news += "is working on"
        else:
            news += "has not let go of; if that one is suspended, resume it (`fg`) or end it"
        self._progress.held_up(dispatch.implementation_id, news)
