"""A step that an agent does, from a prompt."""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import Node, Worker
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults


class Agent(Kind):
    name = label = "agent"
    worker = Worker.AGENT
    keys = (
        *("agent", "prompt", "prompt_file", "host", "model", "effort"),
        *("remind", "deadline_minutes", "idle_minutes"),
    )
    is_default = True
    may_be_branch = True
    shape = ("(", ")", "shape=box, style=rounded")

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        prompt = fields.word("prompt")
        if prompt and fields.word("prompt_file"):
            message = f"{fields.what} has both prompt and prompt_file"
            fields.report("prompt_file", message, "keep one")
        return node._replace(
            text=fields.file("prompt_file", "prompt") or prompt or "",
            agent=fields.word("agent"),
            host=defaults.host,
            model=defaults.model,
            effort=defaults.effort,
            idle_minutes=defaults.idle_minutes,
            remind=defaults.remind,
        )

    def text_key(self, fields: "Fields") -> str:
        return "prompt_file" if "prompt_file" in fields else "prompt"

    def caption(self, node: Node) -> str:
        words = (self.label, node.agent, node.host and f"on {node.host}", node.model)
        return " ".join(filter(None, words))
