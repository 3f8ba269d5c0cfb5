"""The read model of how a run ended, and what to type next."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from os_sdlc.ledger import dispatches, families, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Reason, Task, TaskState, Worker
from os_sdlc.model.rows import Row, RunRow, RunSummary
from os_sdlc.views.board import rows_of
from os_sdlc.views.board_rules import leading_row
from os_sdlc.workflow.steps.work_summary import (
    Review,
    diffstat_of,
    locate_work,
    recorded_place,
    review_of,
)


def summarise(
    ledger: Ledger, ids: Iterable[int], stopped: str | None, now: datetime, caller_directory: str
) -> RunSummary:
    """Each task is followed by its descendants, be they of this run or of an earlier one."""
    with ledger.reading() as tx:
        ordered = _in_family_order(tx, set(ids))
        given_up = _no_longer_awaited(tx, ordered)
    recorded = [_read(ledger, task.id, now) for task in ordered]
    places = [recorded_place(ledger.location, review.task) for review, *_ in recorded]
    located = locate_work(places, caller_directory)
    rows: list[RunRow] = []
    for (review, row, cost, cut_short), work in zip(recorded, located, strict=True):
        is_complete = review.task.state == TaskState.COMPLETE
        if is_complete and review.task.branch:
            row["commands"] = review.commands_for(work)
        if is_complete or row["verdicts"]:
            row["diffstat"] = diffstat_of(ledger.location, review.task)
        if review.task.id in given_up:  # the way on is its parent's
            row["question"], row["commands"], cut_short = None, [], False
        rows.append(
            {
                **row,
                "cost_usd": cost,
                "cut_short": cut_short,
                "uncommitted": work["uncommitted"],
                "work_location": work,
            }
        )
    to_resume = [row["implementation_id"] for row in rows if stopped and row["cut_short"]]
    resume = ledger.location.command("resume", *to_resume) if to_resume else None
    return {"implementations": rows, "stopped": stopped, "resume": resume}


def _in_family_order(tx: Transaction, ids: set[int]) -> list[Task]:
    ids = ids.union(families.descendants(tx, ids))
    under: dict[int | None, list[Task]] = {}
    for task in (tasks.get(tx, id) for id in sorted(ids)):
        under.setdefault(task.parent_id if task.parent_id in ids else None, []).append(task)

    def below(parent_id: int | None) -> list[Task]:
        return [each for task in under.get(parent_id, ()) for each in (task, *below(task.id))]

    return below(None)


def _no_longer_awaited(tx: Transaction, ordered: Sequence[Task]) -> set[int]:
    """The children whose parent is among the tasks, and has gone on without them."""
    ids = {each.id for each in ordered}
    awaiting = {each.id for each in dispatches.pending(tx)}
    return {
        each.id
        for each in ordered
        if each.parent_id in ids
        and each.parent_dispatch_id not in awaiting
        and not (each.active and each.begun)  # a person has resumed it by itself
    }


def _was_cut_short(tx: Transaction, task: Task) -> bool:
    """Whether it stands where a failure left it: its own, or that of a child."""
    recent = dispatches.leading_up_to(tx, task)
    running = any(each.pending and each.started_at for each in recent)
    if running or task.state == TaskState.COMPLETE:
        return False
    joins = (each for each in recent if each.worker == Worker.CHILDREN)
    children = (child for each in joins for child in families.children_of(tx, each))
    failed = any(each.reason not in (None, Reason.CANCELLED) for each in recent)
    return failed or any(_was_cut_short(tx, child) for child in children)


def _read(ledger: Ledger, id: int, now: datetime) -> tuple[Review, Row, float | None, bool]:
    """How to review it, its row, its cost, and whether a failure cut it short."""
    with ledger.reading() as tx:
        task = tasks.get(tx, id)
        row = leading_row(rows_of(tx, [task], now))
        return review_of(tx, task), row, families.cost_of(tx, [id]), _was_cut_short(tx, task)
