"""The guarded transitions. A dispatch or a task changes its state only through these."""

from datetime import datetime
from functools import partial

from os_sdlc.ledger import bindings, concerns, dispatches, events, location, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, EventKind, Outcome, Reason, Source, Task, TaskState


def end_if_pending(
    tx: Transaction, dispatch: Dispatch, outcome: Outcome, source: Source, now: datetime
) -> bool:
    """Store the outcome and log it. Return False, changing nothing, if another came first."""
    if not dispatches.settle_if_pending(tx, dispatch.id, outcome, source, now):
        return False
    bindings.stop_watching(tx, dispatch.id)
    _drop_marker(tx, dispatch, outcome)
    if watched := concerns.watched(tx, dispatch.id):
        from os_sdlc.workflow.engine import read_only  # it runs git

        read_only.note_edits(tx, dispatch, *watched)
    note_follow_ups(tx, dispatch, outcome.content or "", now)
    detail = ": ".join(filter(None, (outcome.reason, outcome.detail)))
    events.append(tx, dispatch, EventKind.SETTLED, source, now, detail, verdict=outcome.verdict)
    return True


def note_follow_ups(tx: Transaction, dispatch: Dispatch, handoff: str, now: datetime) -> None:
    if ("```" in handoff or "~~~" in handoff) and "follow" in handoff.lower():
        from os_sdlc.ledger import follow_ups

        follow_ups.add_from(tx, dispatch, handoff, now)


def _drop_marker(tx: Transaction, dispatch: Dispatch, outcome: Outcome) -> None:
    """One that was cut off keeps its marker, to be fenced. The runner's agent needs none."""
    by_itself = outcome.reason in (None, Reason.AGENT_ERROR, Reason.STOPPED_WITHOUT_SETTLEMENT)
    if (by_itself or dispatch.is_supervised) and (
        agent_id := bindings.get(tx, dispatch.id).agent_id
    ):
        tx.after_commit.append(partial(location.unmark_agent, tx.location, agent_id))


def finish_if_active(
    tx: Transaction,
    task: Task,
    state: TaskState,
    source: Source,
    now: datetime,
) -> bool:
    """Store the final state and log it. Return False, changing nothing, if another came first."""
    if not tasks.finish_if_active(tx, task.id, state, now):
        return False
    events.append(tx, task, EventKind.FINISHED, source, now, state)
    if _leaves_work_for_a_person(task, state, source):
        tasks.set_needs_attention(tx, task.id)
    else:  # it may have finished before
        tasks.clear_needs_attention(tx, task.id)
    return True


def _leaves_work_for_a_person(task: Task, state: str, source: Source) -> bool:
    """A parent answers for its children, and a person who abandons a task knows of it."""
    if state == TaskState.COMPLETE:
        return bool(task.worktree and not (task.landed_at or task.parent_id or task.pull_request))
    return state == TaskState.FAILED and source != Source.PERSON and not task.parent_id


def reopen_if_resumable(
    tx: Transaction,
    task: Task,
    how: str,
    source: Source,
    now: datetime,
    node: str | None = None,
) -> bool:
    """Make it active and log how, and at which node. Return False if it has landed for good."""
    was_complete = task.state == TaskState.COMPLETE
    reopen = tasks.reopen_if_unlanded if was_complete else tasks.reopen_unless_complete
    if not reopen(tx, task.id):
        return False
    events.append(tx, task, EventKind.RESUMED, source, now, how, to_node=node)
    return True
