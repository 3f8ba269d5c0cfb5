"""A shell command, which passes or fails by its exit status."""

from typing import TYPE_CHECKING

from os_sdlc.model import FAIL, PASS, Node, Worker
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults


class Run(Kind):
    name = "run"
    worker = Worker.COMMAND
    keys = ("run", "deadline_minutes")
    may_be_branch = True
    verdicts = (PASS, FAIL)
    text_is_script = True
    label = "command"
    sign = "$"

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        return node._replace(text=fields.required("run", "command"))
