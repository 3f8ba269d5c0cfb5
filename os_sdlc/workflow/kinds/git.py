"""The kinds of node that work on git: preparing a worktree, committing, and landing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from os_sdlc.errors import Problem
from os_sdlc.ledger import families
from os_sdlc.model import FAIL, PASS, Map, Node, Outcome, Reason, Worker, failure
from os_sdlc.system.git import GitFailed
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.base import Job, Kind, add_to_log
from os_sdlc.workflow.landing.policy import Request, land
from os_sdlc.workflow.landing.queue import wait_as_a_step
from os_sdlc.workflow.workspace.prepare import prepare

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults
    from os_sdlc.worktrees.landing.results import Landing


CONFLICT = "conflict"
_HOW_TO_MEND = """\
The merge is left open. Mend it by editing files alone: don't stage, commit, abort or reset.

- In a file with markers, the task's lines follow `<<<<<<<`, and the base's follow `=======`, up to
  `>>>>>>>`. Keep what both sides meant, and remove every marker line.
- A file with no markers stays in conflict until you write or delete it. To keep it as it is,
  `touch` it.

The next landing finishes the merge, and runs the check."""


class Prepare(Kind):
    name = "prepare"
    worker = Worker.COMMAND
    keys = ()
    verdicts = (PASS, FAIL)
    label = "prepares the worktree"
    sign = "$"
    makes_worktree = True

    def carry_out(self, job: Job) -> Outcome:
        return prepare(job)


class Commit(Kind):
    name = "commit"
    worker = Worker.COMMAND
    keys = ("commit", "deadline_minutes")
    verdicts = (PASS, FAIL)
    label = "commits"

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        if not fields.word("commit") or fields.flag("commit") is False:
            fields.report("commit", "commit is not true", "write `commit: true`, or remove the key")
        return node

    def needs_worktree(self, node: Node, map: Map) -> bool:
        return True

    def carry_out(self, job: Job) -> Outcome:
        from os_sdlc.worktrees.merge_in import commit_in_turn

        with job.ledger.reading() as tx:
            owner = families.worktree_owner(tx, job.task)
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


class Land(Kind):
    name = "land"
    worker = Worker.COMMAND
    keys = ("land", "deadline_minutes")
    verdicts = (PASS, CONFLICT, FAIL)
    text_is_script = True
    text_is_check = True
    lands = True
    label = "lands"
    sign = "$"
    shape = ("[(", ")]", "shape=cylinder")

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        return node._replace(text=fields.required("land", "check"))

    def carry_out(self, job: Job) -> Outcome:
        task = job.task
        landing = land(Request(task.id, job.source, job.node.text, job.dispatch), job)
        add_to_log(job, [f"{landing.result}: {landing.detail}"])
        return _outcome(landing, str(task.worktree))


def _outcome(landing: Landing, worktree: str) -> Outcome:
    from os_sdlc.worktrees.landing.results import Result

    detail, script = one_line(landing.detail), landing.script
    parts = [f"{landing.result}: {landing.detail}"]
    if landing.result == Result.CONFLICT:
        listed = (f"- {one_line(each.path, 4096)}: {each.why}" for each in landing.conflicts)
        parts += [f"These paths are from {worktree}:", "\n".join(listed), _HOW_TO_MEND]
    elif landing.result == Result.CHECK_FAILED:
        parts += ["The base is merged into the worktree, so the check does the same there now."]
    elif landing.remedy:
        parts += [f"fix: {landing.remedy}"]
    parts += [f"Uncommitted changes were set aside: git show {ref}" for ref in landing.set_aside]
    handoff = "\n\n".join([*parts, *filter(None, [script and script.content])])
    is_blocked = landing.result == Result.BLOCKED
    gist = script.gist if script else f"fix: {landing.remedy}" if is_blocked else None
    if is_blocked or (script and script.reason):
        return failure(Reason.COMMAND_ERROR, detail, handoff)._replace(gist=gist)
    verdict = {Result.CONFLICT: CONFLICT, Result.CHECK_FAILED: FAIL}.get(landing.result, PASS)
    return Outcome(verdict, handoff, detail=detail, gist=gist)
