"""Making a task's worktree ready. We put this node before the first one: no map can write it."""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import FAIL, PASS, Outcome, Worker
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.workflow.kinds.job import Job


class Prepare(Kind):
    name = "prepare"
    worker = Worker.COMMAND
    keys = ()
    verdicts = (PASS, FAIL)
    label = "prepares the worktree"
    sign = "$"
    makes_worktree = True

    def carry_out(self, job: "Job") -> Outcome:
        from os_sdlc.workflow.preparing import prepare

        return prepare(job)
