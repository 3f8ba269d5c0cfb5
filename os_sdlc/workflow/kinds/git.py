"""The kinds of node that work on git: preparing, committing, verifying and landing."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from os_sdlc.errors import Problem
from os_sdlc.ledger import families
from os_sdlc.model import CONFLICT, FAIL, PASS, Cause, Map, Node, Outcome, Reason, Worker, failure
from os_sdlc.system.git import GitFailed
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.base import Kind, NodeJob

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults
    from os_sdlc.worktrees.landing.results import Landing


class Prepare(Kind):
    name = "prepare"
    worker = Worker.COMMAND
    keys = ()
    verdicts = (PASS, FAIL)
    label = "prepares the worktree"
    sign = "$"
    makes_worktree = True

    def carry_out(self, job: NodeJob) -> Outcome:
        from os_sdlc.workflow.workspace.make_ready import prepare

        return prepare(job)


class Commit(Kind):
    name = "commit"
    worker = Worker.COMMAND
    keys = ("commit", "deadline_minutes")
    verdicts = (PASS, FAIL)
    label = "commits"
    publishes = True

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        if not fields.word("commit") or fields.flag("commit") is False:
            fields.report("commit", "commit is not true", "write `commit: true`, or remove the key")
        return node

    def needs_worktree(self, node: Node, map: Map) -> bool:
        return True

    def carry_out(self, job: NodeJob) -> Outcome:
        from os_sdlc.workflow.landing.turns import wait_for_turn
        from os_sdlc.worktrees.commit import as_the_user
        from os_sdlc.worktrees.merge_in import commit_in_turn

        committer = partial(as_the_user, should_stop=job.should_stop)
        with job.ledger.reading() as tx:
            owner = families.worktree_owner(tx, job.task)
        if not owner:
            message = "it works outside a worktree of its own, where os-sdlc never commits"
            raise Problem("no_worktree", message, "commit its work yourself")
        try:
            tip = commit_in_turn(owner, wait_for_turn(job, str(owner.branch)), committer)
        except GitFailed as refusal:
            if refusal.was_killed or not refusal.output:
                raise
            # Most often that is a hook, whose findings an agent can mend.
            return Outcome(FAIL, refusal.output, detail=one_line(refusal.message))
        return Outcome(PASS, f"The work is on {owner.branch}, as {tip}.", detail=tip[:12])


class Verify(Kind):
    name = "verify"
    worker = Worker.COMMAND
    keys = ("verify", "deadline_minutes")
    may_be_branch = True
    verdicts = (PASS, FAIL)
    text_is_script = text_is_check = checks_before_landing = True
    label = "clean check"
    sign = "$"

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        return node._replace(text=fields.required("verify", "check"))

    def carry_out(self, job: NodeJob) -> Outcome:
        from os_sdlc.workflow.landing.verify import verify

        if not (owner := job.read(lambda tx, _: families.worktree_owner(tx, job.task))):
            return job.run_script(job.node.text)
        checked = verify(job, owner)
        return outcome_of(job, checked, checked.detail)


class Land(Kind):
    name = "land"
    worker = Worker.COMMAND
    keys = ("land", "deadline_minutes")
    verdicts = (PASS, CONFLICT, FAIL)
    text_is_script = True
    text_is_check = True
    lands = holds_no_job = True
    label = "lands"
    sign = "$"
    shape = ("[(", ")]", "shape=cylinder")

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        return node._replace(text=fields.required("land", "check"))

    def carry_out(self, job: NodeJob) -> Outcome:
        from os_sdlc.workflow.landing.admission import Wish
        from os_sdlc.workflow.landing.land import land

        [landing] = land(job, [Wish(job.task.id, job.node.text, job.dispatch)]).values()
        return outcome_of(job, landing, f"{landing.result}: {landing.detail}")


def outcome_of(job: NodeJob, landing: Landing, summary: str) -> Outcome:
    """The handoff of a failed check begins with the lines that name the failure."""
    from os_sdlc.worktrees.landing.results import Result

    if landing.report and landing.log not in job.logs:
        job.add_to_log(landing.report)  # another process had the turn, and ran the check
    job.add_to_log(f"os-sdlc: {summary}")
    parts, detail, gist = [summary], one_line(landing.detail), landing.gist
    if landing.result == Result.CONFLICT:
        parts.append(landing.conflicts_in_words(job.task.worktree))
    elif landing.report and landing.result != Result.BLOCKED:
        parts = [landing.report, summary]
    elif landing.result == Result.BLOCKED:
        parts += [f"fix: {landing.remedy}", landing.report]
        gist = gist or f"fix: {landing.remedy}"
    parts += [f"Uncommitted changes were set aside: git show {ref}" for ref in landing.set_aside]
    handoff = "\n\n".join(filter(None, parts))
    if landing.is_done or landing.is_mendable or landing.result == Result.CONFLICT:
        verdict = PASS if landing.is_done else FAIL if landing.is_mendable else CONFLICT
        return Outcome(verdict, handoff, detail=detail, gist=gist)
    cause = Cause(landing.cause) if landing.cause else None
    return failure(Reason.COMMAND_ERROR, detail, handoff, cause=cause)._replace(gist=gist)
