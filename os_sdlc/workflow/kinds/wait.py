"""The kinds of node that wait for something outside: for a command, or on a pull request."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING

from os_sdlc.model import CONFLICT, FAIL, FEEDBACK, PASS, Dispatch, Map, Node, Outcome, Worker
from os_sdlc.system.logs import TAIL_CHARACTERS, tail_of
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.base import LOOK_HEADING, Kind, NodeJob, heading_of_a_look
from os_sdlc.workflow.kinds.git import outcome_of

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults

_PENDING_EXIT = 75  # EX_TEMPFAIL
_EVERY_SECONDS = 30
_HOW_FAR = ("checks", "merged")
_THE_SAME_REMOTE = "same"  # a value of `into`, for a var, which can't be empty


class _Looking(Kind):
    worker = Worker.COMMAND
    only_waits = holds_no_job = True
    shape = ("[\\", "\\]", "shape=octagon")

    def last_seen(self, dispatch: Dispatch) -> str | None:
        looks = re.split(f"{LOOK_HEADING}.*", tail_of(dispatch.log_path or ""))
        said = [each.strip() for each in looks[-2:] if each.strip()]  # the last may have just begun
        return f"{said[-1][-TAIL_CHARACTERS:]}\n[Log: {dispatch.log_path}]" if said else None


class Wait(_Looking):
    name = "wait"
    keys = ("wait", "pending_exit", "every_seconds", "deadline_minutes")
    verdicts = (PASS, FAIL)
    text_is_script = True
    only_runs_script = True
    label = "waits"
    sign = "$"

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        pending = fields.count("pending_exit") or _PENDING_EXIT
        if pending > 255 or pending in (126, 127):
            why = "no command can exit with" if pending > 255 else "means that it could not start"
            message = f"pending_exit is {fields.word('pending_exit')}, which {why}"
            fields.report("pending_exit", message, "use another from 1 to 255, such as 75")
        every = fields.count("every_seconds") or _EVERY_SECONDS
        options = {"pending_exit": pending, "every_seconds": every}
        return node._replace(text=fields.required("wait", "command"), options=options)

    def needs_slot(self, node: Node) -> bool:
        return False

    def carry_out(self, job: NodeJob) -> Outcome | None:
        options = job.node.options
        while not job.should_stop():
            began = time.time()
            outcome = job.run_script(job.node.text, heading=heading_of_a_look(began))
            if job.exit_status == options["pending_exit"]:
                job.rest(options["every_seconds"], since=began)
            elif not (outcome.reason and job.should_stop()):  # a look that we cut off says nothing
                return outcome
        return None

    def caption(self, node: Node) -> str:
        return f"{self.label}, looking every {node.options['every_seconds']} s"


class PullRequest(_Looking):
    name = "pull_request"
    keys = ("pull_request", "remote", "into", "reviewers", "every_seconds", "deadline_minutes")
    verdicts = (PASS, FAIL, CONFLICT, FEEDBACK)
    opens_with_the_point = True
    label = "pull request"

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        options = {
            "remote": fields.word("remote") or "origin",
            "into": fields.word("into") or "",
            "reviewers": [login.strip() for _, login in fields.items("reviewers")],
            "every_seconds": fields.count("every_seconds") or _EVERY_SECONDS,
        }
        how_far = fields.required("pull_request", "goal, which is checks or merged")
        return node._replace(text=how_far, options=options)

    def mistake_in_text(self, text: str) -> tuple[str, str] | None:
        if text.strip().lower() in _HOW_FAR:
            return None
        return f"pull_request is '{one_line(text, 60)}'", f"use {' or '.join(_HOW_FAR)}"

    def needs_worktree(self, node: Node, map: Map) -> bool:
        return True

    def reviewed_at(self, node: Node) -> str:
        into: str = node.options["into"].strip()
        return node.options["remote"].strip() if into in ("", _THE_SAME_REMOTE) else into

    def before_start(self, node: Node, checkout: str) -> None:
        from os_sdlc.forges import forge_of

        for remote in (node.options["remote"].strip(), self.reviewed_at(node)):
            forge_of(checkout, remote)

    def begins_afresh(self, verdict: str) -> bool:
        return verdict == FEEDBACK

    def awaited(self, node: Node) -> str:
        return f"its pull request's {'merge' if _follows_to_the_merge(node) else 'checks'}"

    def carry_out(self, job: NodeJob) -> Outcome | None:
        from os_sdlc.workflow.pull_requests.follow import follow

        found = follow(job, self.reviewed_at(job.node), _follows_to_the_merge(job.node))
        return found if isinstance(found, Outcome | None) else outcome_of(job, found, found.detail)

    def caption(self, node: Node) -> str:
        goal = "it is merged" if _follows_to_the_merge(node) else "its checks pass"
        return f"{self.label} to {self.reviewed_at(node)}, until {goal}"


def _follows_to_the_merge(node: Node) -> bool:
    return node.text.strip().lower() == "merged"
