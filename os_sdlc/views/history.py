"""The read model of one task in full."""

import os
from contextlib import suppress
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.hosts import registry
from os_sdlc.ledger import dispatches, events, families, handoffs, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.families import cost_of
from os_sdlc.model import Dispatch, Task
from os_sdlc.model.rows import DispatchRow, History
from os_sdlc.text import quoted, time_or_none, timestamp
from os_sdlc.views.board import rows_of, status_of
from os_sdlc.views.board_rules import by_task, leading_row


def history(tx: Transaction, task_id: int, now: datetime) -> History:
    task = tasks.get(tx, task_id)
    row = leading_row(rows_of(tx, [task], now))
    children = tasks.with_ids(tx, families.children_ids(tx, [task.id]))
    return {
        "implementation_id": row["implementation_id"],
        "task": row["task"],
        "map": row["map"],
        "implementation_state": row["implementation_state"],
        "current_node": row["current_node"],
        "action": row["action"],
        "paused": row["paused"],
        "awaits_resume": row["awaits_resume"],
        "directory": row["directory"],
        "directory_planned": row["directory_planned"],
        "branch": row["branch"],
        "key": row["key"],
        "priority": row["priority"],
        "repository": row["repository"],
        "base": row["base"],
        "remote": row["remote"],
        "pull_request": row["pull_request"],
        "pull_request_state": row["pull_request_state"],
        "landed_commit": row["landed_commit"],
        "waits_for": row["waits_for"],
        "parent_id": row["parent_id"],
        "landing": row["landing"],
        "not_landed": row["not_landed"],
        "concerns": row["concerns"],
        "diffstat": row["diffstat"],
        "last_failure": row["last_failure"],
        "children_by_state": row["children_by_state"],
        "why": row["why"],
        "question": row["question"],
        "background": row["background"],
        "verdicts": row["verdicts"],
        "commands": row["commands"],
        "machine": task.machine,
        "created_at": timestamp(task.created_at),
        "finished_at": time_or_none(task.finished_at),
        "dispatches": [
            _dispatch_row(tx, task, each, now) for each in dispatches.history(tx, task.id)
        ],
        "events": events.history(tx, task.id),
        "children": list(map(leading_row, by_task(rows_of(tx, children, now)))),
        "cost_usd": cost_of(tx, [task.id]),
        "children_cost_usd": cost_of(tx, families.descendants(tx, [task.id])),
    }


def _dispatch_row(tx: Transaction, task: Task, dispatch: Dispatch, now: datetime) -> DispatchRow:
    handoff = handoffs.get(tx, dispatch.id)
    return {
        "node": dispatch.node,
        "dispatch_id": dispatch.id,
        **status_of(tx, dispatch, now),
        "kind": dispatch.kind,
        "visit": dispatch.visit,
        "created_at": timestamp(dispatch.created_at),
        "started_at": time_or_none(dispatch.started_at),
        "settled_at": time_or_none(dispatch.settled_at),
        "settled_by": dispatch.settled_by,
        "content": handoff.content,
        "late_content": handoff.late_content,
        "late_verdict": handoff.late_verdict,
        "tested_commit": handoff.tested_commit,
        "tested_dirty": handoff.tested_dirty,
        "cost_usd": handoff.cost_usd,
        "input_tokens": handoff.input_tokens,
        "output_tokens": handoff.output_tokens,
        "open_command": _open_command(dispatch, task) if tx.location.is_home_of(task) else None,
    }


def _open_command(dispatch: Dispatch, task: Task) -> str | None:
    words = None
    with suppress(Problem):  # a plug-in host may be gone by now
        if dispatch.host and dispatch.session_id:
            words = registry.host_named(dispatch.host).open_command(dispatch.session_id)
    if not words:
        return None
    go_there = f"cd {quoted(task.directory)} && " if os.path.isdir(task.directory) else ""
    return go_there + " ".join(map(quoted, words))
