"""Committing the task's work on its own branch, for a later command that pushes it."""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem
from os_sdlc.model import FAIL, PASS, Map, Node, Outcome, Worker
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults
    from os_sdlc.workflow.kinds.job import Job


class Commit(Kind):
    name = "commit"
    worker = Worker.COMMAND
    keys = ("commit", "deadline_minutes")
    verdicts = (PASS, FAIL)
    label = "commits"

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        if not fields.word("commit") or fields.flag("commit") is False:
            fields.report("commit", "commit is not true", "write `commit: true`, or remove the key")
        return node

    def needs_worktree(self, node: Node, map: Map) -> bool:
        return True

    def carry_out(self, job: "Job") -> Outcome:
        from os_sdlc.ledger import families
        from os_sdlc.system.git import GitFailed
        from os_sdlc.workflow.turns import wait_as_a_step
        from os_sdlc.worktrees.parents import commit_in_turn

        with job.ledger.reading() as tx:
            owner = families.worktree_owner(tx, job.implementation)
        if not owner:
            message = "it works outside a worktree of its own, where os-sdlc never commits"
            raise Problem("no_worktree", message, "commit its work yourself")
        try:
            tip = commit_in_turn(owner, wait_as_a_step(job, str(owner.branch)), job.should_stop)
        except GitFailed as refusal:
            if refusal.was_killed or not refusal.output:
                raise
            # Most often that is a hook, whose findings an agent can mend.
            return Outcome(FAIL, refusal.output, detail=one_line(refusal.message))
        return Outcome(PASS, f"The work is on {owner.branch}, as {tip}.", detail=tip[:12])
