"""Waiting for the turn at a base or in a worktree."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from os_sdlc.errors import Problem
from os_sdlc.system.enclosing_gate import is_inside_a_gate
from os_sdlc.worktrees.landing.journal import PAUSE_SECONDS, Journal, Wait
from os_sdlc.worktrees.landing.results import Blocked

_DEADLOCK = "another landing is under way, and may need the slot of the gate around this"


class Waiter(Protocol):
    def queued(self, what_comes: str) -> AbstractContextManager[None]: ...
    def should_stop(self) -> bool: ...
    def say(self, news: str) -> None: ...


def wait_for_turn(waiter: Waiter, place: str, if_stopped: Exception) -> Wait:
    def wait(journal: Journal, take: Callable[[], bool]) -> None:
        waiter.say(f"waiting for its turn at {place}")
        with waiter.queued(f"its turn at {place}"):
            while not take():
                if waiter.should_stop():
                    raise if_stopped
                # We have the slot and want the turn; the holder has the turn and wants a slot.
                if journal.holder_needs_a_slot() and is_inside_a_gate():
                    raise Blocked(_DEADLOCK, "run os-sdlc outside a gate: its checks take slots")
                time.sleep(PAUSE_SECONDS)

    return wait


def wait_as_a_step(job: Waiter, place: str) -> Wait:
    """For a step that is no landing. If it is stopped meanwhile, it fails."""
    stopped = Problem("interrupted", "it was stopped while it waited", "run it again")
    return wait_for_turn(job, place, stopped)
