"""The node that prepares a worktree: putting it into a map, and running it again after children."""

from os_sdlc.ledger import dispatches, families, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import PASS, Map, Node, Worker
from os_sdlc.workflow.kinds import PREPARE, is_a_question, kind_of

_MINUTES = 20  # for a map whose only nodes are questions


def is_preparation(kind: str) -> bool:
    """Whether a node or a dispatch of this kind prepares a worktree."""
    return kind == PREPARE


def with_preparation(map: Map, then: str | None = None) -> Map:
    """The map, begun by preparing, which leads on to `then` or to where the map began before."""
    nodes = {name: node for name, node in map.nodes.items() if not is_preparation(node.kind)}
    then = then or (map.start if map.start in nodes else map.nodes[map.start].edges[PASS])
    name = PREPARE
    while name in nodes:
        name += "_worktree"
    minutes = max(filter(None, (each.deadline_minutes for each in nodes.values())), default=None)
    node = Node(name, PREPARE, {PASS: then}, map.prepare or "", minutes or _MINUTES)
    return map._replace(start=name, nodes={name: node, **nodes})


def prepare_after_children(tx: Transaction, task_id: int) -> None:
    """Put preparing before the node that routing has just entered, if that is the first work since.

    What children landed may need more than `prepare` installed. A question needs no worktree, so
    it is put first.
    """
    parent = tasks.get(tx, task_id)
    map = maps.of(tx, parent)
    if not parent.active or is_a_question(map, parent.node):
        return
    if not _children_worked_last(tx, parent.id, map):
        return
    owner = families.worktree_owner(tx, parent)
    if script := owner and maps.of(tx, owner).prepare:
        map = with_preparation(map._replace(prepare=script), then=parent.node)
        maps.refreeze(tx, parent.id, map)
        counts = {**parent.visit_counts, parent.node: parent.visit_counts[parent.node] - 1}
        tasks.save_if_active(tx, parent._replace(node=map.start, visit_counts=counts))


def _children_worked_last(tx: Transaction, parent_id: int, map: Map) -> bool:
    """Whether only questions have come since a node whose children change the worktree."""
    work = [each for each in dispatches.history(tx, parent_id) if each.worker != Worker.PERSON]
    if not (work and work[-1].worker == Worker.CHILDREN and families.children_of(tx, work[-1])):
        return False
    node = map.nodes.get(work[-1].node)  # `resume --map` may have taken it out
    return bool(node and kind_of(node).needs_worktree(node, map))
