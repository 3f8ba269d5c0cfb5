"""A shell command, which passes or fails by its exit status."""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import FAIL, PASS, Node, Outcome, Worker
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults
    from os_sdlc.workflow.kinds.job import Job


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

    def read(self, node: Node, fields: "Fields", defaults: "Defaults") -> Node:
        options = {"slot": False} if fields.flag("slot") is False else {}
        return node._replace(text=fields.required("run", "command"), options=options)

    def needs_slot(self, node: Node) -> bool:
        return bool(node.options.get("slot", True))

    def caption(self, node: Node) -> str:
        return self.label if self.needs_slot(node) else f"{self.label} with no slot"

    def carry_out(self, job: "Job") -> Outcome:
        is_check = job.node.text.strip() == job.map.vars.get("check", "").strip()
        makes_byproducts = is_check and not _is_beside_a_writer(job)
        return job.run_script(job.node.text, makes_byproducts=makes_byproducts)


def _is_beside_a_writer(job: "Job") -> bool:
    """Whether an agent may write meanwhile. Its new files could not be told from the check's."""
    from os_sdlc.hosts.roles import ROLES
    from os_sdlc.ledger import dispatches

    if not job.node.parent:
        return False
    with job.ledger.reading() as tx:
        siblings = dispatches.open_in(tx, job.implementation)
    agents = (job.map.nodes[each.node].agent for each in siblings if each.worker == Worker.AGENT)
    return any(agent not in ROLES or ROLES[agent].edits for agent in agents)
