"""How a task that failed or was cancelled can go on. For a child, that depends on its parent."""

from os_sdlc.ledger import dispatches, families, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Implementation, ImplementationState


def is_awaited(tx: Transaction, child: Implementation) -> bool:
    """Whether its parent waits for it, and will still do so after the next sweep."""
    waiting = _parents_dispatch(tx, child)
    return waiting.pending and not families.ready_to_join(tx, waiting.id)


def resume_command(tx: Transaction, task: Implementation) -> str | None:
    """None for a child whose parent has gone on without it: nothing would take up its work."""
    words = _resumption(tx, task, ())
    return tx.location.command("resume", *words) if words else None


def _resumption(
    tx: Transaction, task: Implementation, flags: tuple[str, ...]
) -> tuple[object, ...] | None:
    if not task.parent_id or is_awaited(tx, task):
        return task.id, *flags
    parent, waited = implementations.get(tx, task.parent_id), _parents_dispatch(tx, task)
    if parent.state not in (ImplementationState.FAILED, ImplementationState.CANCELLED):
        return None
    since = (each for each in dispatches.history(tx, parent.id) if each.id > waited.id)
    if any(each.node == waited.node and each.started_at for each in since):
        return None  # a later visit had no use for it
    return _resumption(tx, parent, ("--at", waited.node))


def _parents_dispatch(tx: Transaction, child: Implementation) -> Dispatch:
    return dispatches.get(tx, child.parent_dispatch_id or 0)
