"""Which late handoffs a person may accept."""

from collections.abc import Mapping

from os_sdlc.ledger import dispatches, handoffs, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import ERROR, Dispatch, Implementation, Node, Outcome, Reason, State, Worker
from os_sdlc.workflow import routing
from os_sdlc.workflow.late_handoffs import late_handoff
from os_sdlc.workflow.settling import trouble_with_list


def acceptable(tx: Transaction, implementation: Implementation) -> list[Dispatch]:
    """The failures that led to where it stands, and whose late handoffs could undo that."""
    return [
        each
        for each in dispatches.leading_up_to(tx, implementation)
        if isinstance(late_outcome(tx, implementation, each), Outcome)
    ]


def late_outcome(
    tx: Transaction, implementation: Implementation, failed: Dispatch
) -> Outcome | str:
    """What accepting the dispatch's late handoff would record, or why it can't be accepted."""
    if failed.implementation_id != implementation.id:
        return f"it belongs to implementation {failed.implementation_id}"
    if failed.state != State.FAILED or failed.worker != Worker.AGENT:
        return "it is not an agent's failed dispatch"
    nodes = maps.of(tx, implementation).nodes
    if failed.node not in nodes:
        return f"the map no longer has its node, {failed.node}"
    node = node_of(tx, failed)
    content, given = late_handoff(node, handoffs.get(tx, failed.id))
    if not content:
        return "it has no late handoff"
    # A final message that names no verdict must not get the node's only verdict by default.
    verdict = given and routing.declared(node, given)
    if not verdict or verdict == ERROR:
        return f"its late handoff has no verdict to route on ({given or 'none'})"
    if trouble := trouble_with_list(tx, failed, content, verdict):
        return trouble.message
    for later in dispatches.history(tx, implementation.id):
        if later.id > failed.id and _supersedes(later, failed, nodes):
            return f"dispatch {later.id} came after it"
    return Outcome(verdict, content, detail=f"late handoff of dispatch {failed.id}")


def _supersedes(later: Dispatch, failed: Dispatch, nodes: Mapping[str, Node]) -> bool:
    if later.visit == failed.visit:
        return later.node == failed.node  # it was accepted already
    # If the node, or any of its branches, has completed since, the late verdict is out of date.
    if later.state == State.COMPLETE:
        return later.node in nodes and nodes[later.node].stop == nodes[failed.node].stop
    untried = later.reason == Reason.CANCELLED and later.started_at is None
    attempted = later.deadline_at is not None and later.worker != Worker.PERSON and not untried
    return attempted and later.state == State.FAILED
