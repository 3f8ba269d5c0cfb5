"""Landing the task's work on its base, if the merged tree passes the node's check."""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import FAIL, PASS, Node, Outcome, Reason, Worker, failure
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults
    from os_sdlc.workflow.kinds.job import Job
    from os_sdlc.worktrees.landing.results import Landing

CONFLICT = "conflict"
_HOW_TO_MEND = """\
The merge is left open. Mend it by editing files alone: don't stage, commit, abort or reset.

- In a file with markers, the task's lines follow `<<<<<<<`, and the base's follow `=======`, up to
  `>>>>>>>`. Keep what both sides meant, and remove every marker line.
- A file with no markers stays in conflict until you write or delete it. To keep it as it is,
  `touch` it.

The next landing finishes the merge, and runs the check."""


class Land(Kind):
    name = "land"
    worker = Worker.COMMAND
    keys = ("land", "deadline_minutes")
    verdicts = (PASS, CONFLICT, FAIL)
    text_is_script = True
    lands = True
    label = "lands"
    sign = "$"
    shape = ("[(", ")]", "shape=cylinder")

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        return node._replace(text=fields.required("land", "check"))

    def carry_out(self, job: "Job") -> Outcome:
        from os_sdlc.workflow.kinds.job import add_to_log
        from os_sdlc.workflow.landing import Request, land

        task = job.implementation
        landing = land(Request(task.id, job.source, job.node.text, job.dispatch), job)
        add_to_log(job, [f"{landing.result}: {landing.detail}"])
        return _outcome(landing, str(task.worktree))


def _outcome(landing: "Landing", worktree: str) -> Outcome:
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
    if landing.result == Result.BLOCKED or (script and script.reason):
        return failure(Reason.COMMAND_ERROR, detail, handoff)
    verdict = {Result.CONFLICT: CONFLICT, Result.CHECK_FAILED: FAIL}.get(landing.result, PASS)
    return Outcome(verdict, handoff, detail=detail)
