"""The kinds of node. Each is a class in this package, and no other source names one."""

from functools import cache
from importlib import import_module

from os_sdlc.model import ERROR, PASS, QUESTION, Dispatch, Map, Node, Worker
from os_sdlc.workflow.kinds.base import Kind

PREPARE = "prepare"  # the kind that we put into a map ourselves
# A node that has the keys of two kinds is read as the earlier one.
KINDS = {
    "agent": "os_sdlc.workflow.kinds.simple:Agent",
    "run": "os_sdlc.workflow.kinds.simple:Run",
    "ask": "os_sdlc.workflow.kinds.simple:Ask",
    "parallel": "os_sdlc.workflow.kinds.simple:Parallel",
    "verify": "os_sdlc.workflow.kinds.git:Verify",
    "land": "os_sdlc.workflow.kinds.git:Land",
    "map": "os_sdlc.workflow.kinds.submap:Submap",
    "wait": "os_sdlc.workflow.kinds.wait:Wait",
    "pull_request": "os_sdlc.workflow.kinds.wait:PullRequest",
    "commit": "os_sdlc.workflow.kinds.git:Commit",
    PREPARE: "os_sdlc.workflow.kinds.git:Prepare",
}


@cache
def kind_named(name: str) -> Kind:
    module, _, attribute = KINDS[name].partition(":")
    kind: Kind = getattr(import_module(module), attribute)()
    return kind


def kind_if_known(name: str) -> Kind | None:
    """A later release may have stored a kind that we lack."""
    return kind_named(name) if name in KINDS else None


def kind_of(node: Node) -> Kind:
    return kind_named(node.kind)


def work_at(map: Map, name: str) -> list[Node]:
    """The nodes that get a dispatch when routing reaches `name`."""
    node = map.nodes[name]
    return kind_of(node).work(map, node)


def is_a_question(map: Map, name: str) -> bool:
    return kind_of(map.nodes[name]).worker == Worker.PERSON


def allowed_verdicts(node: Node) -> list[str]:
    """All that an agent or a person may settle it with."""
    kind = kind_if_known(node.kind)
    question = [QUESTION] if kind and kind.may_ask else []
    return list(dict.fromkeys([*node.verdicts, *question, ERROR]))


def target_of(map: Map, node: Node, verdict: str) -> str | None:
    """None for a question that the map would take to no person: the task then stays for one."""
    target = node.target(verdict)
    if verdict != QUESTION or QUESTION in node.edges:
        return target
    return target if target in map.nodes and is_a_question(map, target) else None


def needs_worktree(map: Map) -> bool:
    return any(kind_of(node).needs_worktree(node, map) for node in map.nodes.values())


def remote_for_review(map: Map) -> str | None:
    """The remote that gets the map's pull request, and has its base."""
    return next(filter(None, (kind_of(each).reviewed_at(each) for each in map.all_nodes)), None)


def readers_of(map: Map, name: str) -> list[Node]:
    """The nodes that take their children's tasks from this node's handoff."""
    return [node for node in map.nodes.values() if kind_of(node).source(node) == name]


def only_waits(work: Node | Dispatch) -> bool:
    kind = kind_if_known(work.kind)
    return bool(kind and kind.only_waits)


def holds_no_job(work: Node | Dispatch) -> bool:
    kind = kind_if_known(work.kind)
    return bool(kind and kind.holds_no_job)


def may_edit(node: Node) -> bool:
    """Whether its agent is there to change files. One that can say `pass` only judges them."""
    from os_sdlc.hosts.permissions import ROLES

    role = ROLES.get(node.agent or "")
    return role.edits if role else PASS not in node.verdicts
