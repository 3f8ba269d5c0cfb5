"""A question for a person."""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import Node, Worker
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults


class Ask(Kind):
    name = "ask"
    worker = Worker.PERSON
    keys = ("ask", "deadline_minutes")
    label = "asks a person"
    sign = "?"
    shape = ("{{", "}}", "shape=hexagon")

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        # The map's default deadline is meant for work. A question waits unless it has its own.
        minutes = node.deadline_minutes if fields.word("deadline_minutes") else None
        return node._replace(text=fields.required("ask", "question"), deadline_minutes=minutes)
