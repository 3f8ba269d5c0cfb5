"""The guarded transitions. A dispatch or an implementation changes its state only through these."""

from datetime import datetime
from functools import partial

from os_sdlc.ledger import bindings, dispatches, events, implementations, loose_ends, markers
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Implementation, ImplementationState, Outcome, Reason, Source


def end_if_pending(
    tx: Transaction, dispatch: Dispatch, outcome: Outcome, source: Source, now: datetime
) -> bool:
    """Store the outcome and log it. Return False, changing nothing, if another came first."""
    if not dispatches.settle_if_pending(tx, dispatch.id, outcome, source, now):
        return False
    bindings.stop_watching(tx, dispatch.id)
    _drop_marker(tx, dispatch, outcome)
    detail = ": ".join(filter(None, (outcome.reason, outcome.detail)))
    events.append(tx, dispatch, "settled", source, now, detail, verdict=outcome.verdict)
    return True


def _drop_marker(tx: Transaction, dispatch: Dispatch, outcome: Outcome) -> None:
    """One that was cut off keeps its marker, to be fenced. The runner's agent needs none."""
    by_itself = outcome.reason in (None, Reason.AGENT_ERROR, Reason.STOPPED_WITHOUT_SETTLEMENT)
    if (by_itself or dispatch.lock_path) and (agent_id := bindings.get(tx, dispatch.id).agent_id):
        tx.after_commit.append(partial(markers.unmark, tx.location, agent_id))


def finish_if_active(
    tx: Transaction,
    implementation: Implementation,
    state: ImplementationState,
    source: Source,
    now: datetime,
) -> bool:
    """Store the final state and log it. Return False, changing nothing, if another came first."""
    if not implementations.finish_if_active(tx, implementation.id, state, now):
        return False
    events.append(tx, implementation, "finished", source, now, state)
    if _leaves_work_for_a_person(implementation, state, source):
        loose_ends.add(tx, implementation.id)
    else:  # it may have finished before
        loose_ends.drop(tx, implementation.id)
    return True


def _leaves_work_for_a_person(task: Implementation, state: str, source: Source) -> bool:
    """A parent answers for its children, and a person who abandons a task knows of it."""
    if state == ImplementationState.COMPLETE:
        return bool(task.worktree and not task.landed_at and not task.parent_id)
    return state == ImplementationState.FAILED and source != Source.PERSON and not task.parent_id


def reopen_unless_complete(
    tx: Transaction,
    implementation: Implementation,
    how: str,
    source: Source,
    now: datetime,
    node: str | None = None,
) -> bool:
    """Make it active and log how, and at which node. Return False if it is complete."""
    if not implementations.reopen_unless_complete(tx, implementation.id):
        return False
    events.append(tx, implementation, "resumed", source, now, how, to_node=node)
    return True
