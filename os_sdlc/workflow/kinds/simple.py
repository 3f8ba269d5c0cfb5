"""The kinds of node that need little: an agent, a command, a question, and parallel branches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from os_sdlc.ledger import dispatches
from os_sdlc.model import ERROR, FAIL, PASS, QUESTION, Map, Node, Outcome, Worker
from os_sdlc.workflow.kinds.base import Kind, NodeJob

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
    may_ask = True
    may_be_branch = True
    shape = ("(", ")", "shape=box, style=rounded")

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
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

    def text_key(self, fields: Fields) -> str:
        return "prompt_file" if "prompt_file" in fields else "prompt"

    def caption(self, node: Node) -> str:
        words = (self.label, node.agent, node.host and f"on {node.host}", node.model)
        return " ".join(filter(None, words))


class Run(Kind):
    name = "run"
    worker = Worker.COMMAND
    keys = ("run", "slot", "deadline_minutes")
    may_be_branch = True
    verdicts = (PASS, FAIL)
    text_is_script = True
    only_runs_script = True
    label = "command"
    sign = "$"

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        options = {"slot": False} if fields.flag("slot") is False else {}
        return node._replace(text=fields.required("run", "command"), options=options)

    def runs_a_check(self, node: Node, vars: dict[str, str]) -> bool:
        return node.text.strip() == vars.get("check", "").strip()

    def needs_slot(self, node: Node) -> bool:
        return bool(node.options.get("slot", True))

    def caption(self, node: Node) -> str:
        return self.label if self.needs_slot(node) else f"{self.label} with no slot"

    def carry_out(self, job: NodeJob) -> Outcome:
        is_check = self.runs_a_check(job.node, job.map.vars)
        makes_byproducts = is_check and not _is_beside_a_writer(job)
        return job.run_script(job.node.text, makes_byproducts=makes_byproducts)


def _is_beside_a_writer(job: NodeJob) -> bool:
    """Whether an agent may write meanwhile. Its new files could not be told from the check's."""
    from os_sdlc.hosts.permissions import ROLES

    if not job.node.parent:
        return False
    with job.ledger.reading() as tx:
        siblings = dispatches.open_in(tx, job.task)
    agents = (job.map.nodes[each.node].agent for each in siblings if each.worker == Worker.AGENT)
    return any(agent not in ROLES or ROLES[agent].edits for agent in agents)


class Ask(Kind):
    name = "ask"
    worker = Worker.PERSON
    keys = ("ask", "deadline_minutes")
    label = "asks a person"
    sign = "?"
    shape = ("{{", "}}", "shape=hexagon")

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        # The map's default deadline is meant for work. A question waits unless it has its own.
        minutes = node.deadline_minutes if fields.word("deadline_minutes") else None
        return node._replace(text=fields.required("ask", "question"), deadline_minutes=minutes)


class Parallel(Kind):
    name = label = "parallel"
    worker = None
    keys = ("parallel", "deadline_minutes")
    verdicts = (PASS, FAIL)
    may_ask = True
    shape = ("[/", "\\]", "shape=trapezium")

    def branches(self, node: Node, fields: Fields) -> Iterator[tuple[str, Fields]]:
        written = fields.mapping("parallel", f"the branches of '{node.name}'")
        if not written.entries:
            message = f"{fields.what} has no branches"
            fields.report("parallel", message, "name them under `parallel:`")
        for key in written.entries:
            name = f"{node.name}.{key.strip()}"
            yield name, written.mapping(key, f"branch '{name}'")

    def work(self, map: Map, node: Node) -> list[Node]:
        return [each for each in map.nodes.values() if each.parent == node.name]

    def join(self, verdicts: Sequence[str | None]) -> str:
        if not set(verdicts) <= {PASS, FAIL, QUESTION}:
            return ERROR
        return next((each for each in (QUESTION, FAIL) if each in verdicts), PASS)
