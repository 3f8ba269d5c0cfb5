"""What children landed may need more than `prepare` installed, so it runs again after them."""

from os_sdlc.ledger import dispatches, families, implementations, maps, resumptions
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Map, Worker
from os_sdlc.workflow.kinds import is_a_question, kind_of
from os_sdlc.workflow.kinds.preparation import with_preparation


def prepare_after_children(tx: Transaction, implementation_id: int) -> None:
    """Put preparing before the node that routing has just entered, if that is the first work since.

    A question needs no worktree, so it is put first.
    """
    parent = implementations.get(tx, implementation_id)
    map = maps.of(tx, parent)
    if not parent.active or is_a_question(map, parent.node):
        return
    if not _children_worked_last(tx, parent.id, map):
        return
    owner = families.worktree_owner(tx, parent)
    if script := owner and maps.of(tx, owner).prepare:
        map = with_preparation(map._replace(prepare=script), then=parent.node)
        resumptions.refreeze(tx, parent.id, map)
        counts = {**parent.visit_counts, parent.node: parent.visit_counts[parent.node] - 1}
        implementations.save_if_active(tx, parent._replace(node=map.start, visit_counts=counts))


def _children_worked_last(tx: Transaction, parent_id: int, map: Map) -> bool:
    """Whether only questions have come since a node whose children change the worktree."""
    work = [each for each in dispatches.history(tx, parent_id) if each.worker != Worker.PERSON]
    if not (work and work[-1].worker == Worker.CHILDREN and families.children_of(tx, work[-1])):
        return False
    node = map.nodes.get(work[-1].node)  # `resume --map` may have taken it out
    return bool(node and kind_of(node).needs_worktree(node, map))
