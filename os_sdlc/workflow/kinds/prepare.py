"""Making a task's worktree ready. We put this node before the first one: no map can write it."""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import FAIL, PASS, Map, Node, Outcome, Worker
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.workflow.kinds.job import Job

_MINUTES = 20  # for a map whose only nodes are questions


class Prepare(Kind):
    name = "prepare"
    worker = Worker.COMMAND
    keys = ()
    verdicts = (PASS, FAIL)
    label = "prepares the worktree"
    sign = "$"
    makes_worktree = True

    def carry_out(self, job: "Job") -> Outcome:
        from os_sdlc.workflow.preparing import prepare

        return prepare(job)


def is_preparation(kind: str) -> bool:
    """Whether a node or a dispatch of this kind prepares a worktree."""
    return kind == Prepare.name


def with_preparation(map: Map, then: str | None = None) -> Map:
    """The map, begun by preparing, which leads on to `then` or to where the map began before."""
    nodes = {name: node for name, node in map.nodes.items() if not is_preparation(node.kind)}
    then = then or (map.start if map.start in nodes else map.nodes[map.start].edges[PASS])
    name = Prepare.name
    while name in nodes:
        name += "_worktree"
    minutes = max(filter(None, (each.deadline_minutes for each in nodes.values())), default=None)
    node = Node(name, Prepare.name, {PASS: then}, map.prepare or "", minutes or _MINUTES)
    return map._replace(start=name, nodes={name: node, **nodes})
