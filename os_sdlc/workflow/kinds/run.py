"""A shell command, which passes or fails by its exit status."""

from typing import TYPE_CHECKING

from os_sdlc.model import FAIL, PASS, Node, Outcome, Worker
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults
    from os_sdlc.workflow.kinds.job import Job


class Run(Kind):
    name = "run"
    worker = Worker.COMMAND
    keys = ("run", "deadline_minutes")
    may_be_branch = True
    verdicts = (PASS, FAIL)
    text_is_script = True
    only_runs_script = True
    label = "command"
    sign = "$"

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        return node._replace(text=fields.required("run", "command"))

    def carry_out(self, job: "Job") -> Outcome:
        is_check = job.node.text.strip() == job.map.vars.get("check", "").strip()
        return job.run_script(job.node.text, makes_byproducts=is_check)
