"""Waiting for the turn at a base, or in a worktree."""

import time
from collections.abc import Callable

from os_sdlc.errors import Problem
from os_sdlc.system.locks import is_inside_a_gate
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.worktrees.landing.recovery import PAUSE_SECONDS, Journal, Wait
from os_sdlc.worktrees.landing.results import Blocked


def wait_for_turn(job: Job, place: str, if_stopped: Exception | None = None) -> Wait:
    def wait(journal: Journal, take: Callable[[], bool]) -> None:
        job.say(f"waiting for its turn at {place}")
        with job.queued(f"its turn at {place}"):
            while not take():
                if job.should_stop():
                    message = "it was stopped while it waited"
                    raise if_stopped or Problem("interrupted", message, "run it again")
                refuse_a_deadlock(journal)
                time.sleep(PAUSE_SECONDS)

    return wait


def refuse_a_deadlock(journal: Journal) -> None:
    """We have a slot and want the turn, and the holder has the turn and wants a slot."""
    if is_inside_a_gate() and journal.holder_needs_a_slot():
        message = "another landing is under way, and may need the slot of the gate around this"
        raise Blocked(message, "run os-sdlc outside a gate: its checks take slots")
