"""Waiting for something outside: a command is run again and again, while it says "pending"."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING

from os_sdlc.model import FAIL, PASS, Dispatch, Node, Outcome, Worker
from os_sdlc.system.logs import TAIL_CHARACTERS, tail_of
from os_sdlc.workflow.kinds.base import Kind, NodeJob

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults

_PENDING_EXIT = 75  # EX_TEMPFAIL
_EVERY_SECONDS = 30
_HEADING = "os-sdlc: look at "  # and the time; it begins each look in the log


class Wait(Kind):
    name = "wait"
    worker = Worker.COMMAND
    keys = ("wait", "pending_exit", "every_seconds", "deadline_minutes")
    verdicts = (PASS, FAIL)
    text_is_script = True
    only_runs_script = True
    only_waits = holds_no_job = True
    label = "waits"
    sign = "$"
    shape = ("[\\", "\\]", "shape=octagon")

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
            heading = _HEADING + time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began))
            outcome = job.run_script(job.node.text, heading=heading)
            if job.exit_status == options["pending_exit"]:
                job.rest(options["every_seconds"], since=began)
            elif not (outcome.reason and job.should_stop()):  # a look that we cut off says nothing
                return outcome
        return None

    def last_seen(self, dispatch: Dispatch) -> str | None:
        looks = re.split(f"{_HEADING}.*", tail_of(dispatch.log_path or ""))
        said = [each.strip() for each in looks[-2:] if each.strip()]  # the last may have just begun
        return f"{said[-1][-TAIL_CHARACTERS:]}\n[Log: {dispatch.log_path}]" if said else None

    def caption(self, node: Node) -> str:
        return f"{self.label}, looking every {node.options['every_seconds']} s"
