"""Which late handoffs a person may accept."""

from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import ERROR, Dispatch, Implementation, Kind, Outcome, Reason, State
from os_sdlc.workflow import routing
from os_sdlc.workflow.settling import node_of


def can_accept(tx: Transaction, implementation: Implementation, failed: Dispatch) -> bool:
    return isinstance(late_outcome(tx, implementation, failed), Outcome)


def late_outcome(
    tx: Transaction, implementation: Implementation, failed: Dispatch
) -> Outcome | str:
    """What accepting the dispatch's late handoff would record, or why it can't be accepted."""
    if failed.implementation_id != implementation.id:
        return f"it belongs to implementation {failed.implementation_id}"
    if failed.state != State.FAILED or failed.kind != Kind.AGENT:
        return "it is not an agent's failed dispatch"
    kept = handoffs.get(tx, failed.id)
    if not kept.late_content:
        return "it has no late handoff"
    # With no verdict of its own, a parting message must not be taken for a success.
    verdict = kept.late_verdict and routing.declared(node_of(tx, failed), kept.late_verdict)
    if not verdict or verdict == ERROR:
        return f"its late handoff has no verdict to route on ({kept.late_verdict or 'none'})"
    for later in dispatches.history(tx, implementation.id):
        if later.id > failed.id and _supersedes(later, failed):
            return f"dispatch {later.id} came after it"
    return Outcome(verdict, kept.late_content, detail=f"late handoff of dispatch {failed.id}")


def _supersedes(later: Dispatch, failed: Dispatch) -> bool:
    if later.node == failed.node and later.state == State.COMPLETE:
        return True
    untried = later.reason == Reason.CANCELLED and later.started_at is None
    attempted = later.deadline_at is not None and later.kind != Kind.ASK and not untried
    return attempted and later.state == State.FAILED and later.visit > failed.visit
