"""Waiting in the queue for one's own tasks to land, and taking the turn to land them."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from functools import partial

from os_sdlc.errors import Problem, as_problem
from os_sdlc.ledger import queue, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.queue import Request
from os_sdlc.model import Branch, QueueStage
from os_sdlc.system.locks import is_inside_a_gate
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing import order
from os_sdlc.workflow.landing.checks import Repository
from os_sdlc.workflow.landing.rounds import Round, line_at
from os_sdlc.workflow.landing.turns import refuse_a_deadlock
from os_sdlc.worktrees.landing.local_base import Base
from os_sdlc.worktrees.landing.results import Conflict, Landing, Result, Stopped, blocked_by

_PAUSE_SECONDS = 0.05  # between two tries for the turn, which cost next to nothing
_LOOK_SECONDS = 0.4  # between two looks at the ledger
_COURTESY_SECONDS = 2.0  # how long an earlier task's process has to take a turn that is free


def through_the_queue(
    job: Job, repository: Repository, base: Branch, requests: Mapping[int, Request]
) -> dict[int, Landing]:
    """Queue these tasks, and return how each ended. What stops one is a result, not an error."""
    if not requests:
        return {}
    line = repository.git.directory, base.name
    failure: Problem = Stopped()
    job.store(partial(_enter, job.gate_id, line, requests))
    try:
        _Waiter(job, repository, base).wait()
    except (Problem, OSError) as error:
        failure = failure if job.should_stop() else as_problem(error)
    ended = job.store(partial(_leave, job.gate_id))
    return {id: ended.get(id) or blocked_by(failure) for id in requests}


def _enter(
    gate_id: int,
    line: tuple[str, str],
    requests: Mapping[int, Request],
    tx: Transaction,
    now: datetime,
) -> None:
    for id in sorted(requests):
        tasks.get(tx, id, lock=True)
    queue.remove(tx, [each.id for each in queue.of_gate(tx, gate_id) if each.is_open])  # a retry
    for id, request in requests.items():
        queue.enter(tx, id, gate_id, line, request, now)


def _leave(gate_id: int, tx: Transaction, now: datetime) -> dict[int, Landing]:
    """The tasks are locked first, since another process may be moving the base for them."""
    for id in sorted(each.task_id for each in queue.of_gate(tx, gate_id)):
        tasks.get(tx, id, lock=True)
    ended = {}
    for entry in queue.of_gate(tx, gate_id):
        if result := entry.result:
            conflicts = [Conflict(*each) for each in result["conflicts"]]
            landing = Landing(**result)
            ended[entry.task_id] = landing._replace(
                result=Result(landing.result), conflicts=conflicts
            )
        if order.conflicts_of(entry):
            queue.keep_while_resolving(tx, entry.id)
        elif entry.result or not entry.new_commit:
            queue.remove(tx, [entry.id])
        else:  # the base may have moved to it, which the next round finds out
            queue.save_if_open(tx, entry._replace(stage=QueueStage.ENDED))
    return ended


class _Waiter:
    def __init__(self, job: Job, repository: Repository, base: Branch) -> None:
        self._job, self._repository, self._branch = job, repository, base
        # A remote's branch shares the turn of the local one, which follows it.
        self._base = Base(repository.git.directory, base.name)
        self._has_deferred_since: float | None = None

    def wait(self) -> None:
        """Return once each of our entries has ended."""
        while self._job.read(self._any_is_open):
            with ExitStack() as held:
                if (turn := self._try_for_turn(held)) is None:
                    turn = self._wait_for_turn(held)
                if turn is not None:
                    git = self._repository.git._replace(locks=[turn, *self._job.locks])
                    Round(self._job, self._repository._replace(git=git), self._branch).play()
            if self._job.should_stop():
                raise Stopped
        # Whoever landed ours may have died before the user's checkout followed the base.
        while self._base.is_moving() and not self._job.should_stop():
            self._base.finish_killed_move()
            time.sleep(_PAUSE_SECONDS)

    def _wait_for_turn(self, held: ExitStack) -> int | None:
        """Return None if another process has seen to all of ours meanwhile."""
        self._job.say(f"waiting for its turn at {self._base.branch}")
        with self._job.queued(f"its turn at {self._base.branch}"):
            while True:
                if self._job.should_stop():
                    raise Stopped
                refuse_a_deadlock(self._base.journal)
                look_at = time.monotonic() + _LOOK_SECONDS
                was_taken = self._base.journal.is_held()
                while time.monotonic() < look_at and self._base.journal.is_held() == was_taken:
                    time.sleep(_PAUSE_SECONDS)
                if not self._job.read(self._any_is_open):
                    return None
                if (turn := self._try_for_turn(held)) is not None:
                    return turn

    def _try_for_turn(self, held: ExitStack) -> int | None:
        if self._base.journal.is_held():
            self._has_deferred_since = None
            return None
        if not self._job.read(self._may_lead):
            return None
        with ExitStack() as attempt:
            if (turn := attempt.enter_context(self._base.journal.if_free())) is not None:
                if not is_inside_a_gate():
                    attempt.enter_context(self._base.journal.needing_a_slot())
                held.push(attempt.pop_all())
        return turn

    def _any_is_open(self, tx: Transaction, now: datetime) -> bool:
        return any(each.is_open for each in queue.of_gate(tx, self._job.gate_id))

    def _may_lead(self, tx: Transaction, now: datetime) -> bool:
        line = line_at(self._repository.git.directory, self._base.branch, tx, now)
        if any(each.gate_id == self._job.gate_id for each in line.called_off):
            return True
        batch = order.next_batch(line.free, line.queued, self._job.gate_id, len(line.free))
        if not batch or batch[0] == line.free[0]:
            return bool(batch)
        # An earlier task has other terms. But its process may be suspended, so we don't wait long.
        self._has_deferred_since = self._has_deferred_since or time.monotonic()
        return time.monotonic() - self._has_deferred_since > _COURTESY_SECONDS
