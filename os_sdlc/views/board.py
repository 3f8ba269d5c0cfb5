"""The read model of all tasks. Every view draws these rows, and `--json` prints them."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from os_sdlc.errors import Problem, UnreadableMap
from os_sdlc.ledger import bindings, dispatches, gates, landings, maps, pauses, queue, tasks
from os_sdlc.ledger.concerns import concerns_of
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import Predecessor, waiting
from os_sdlc.ledger.families import Child, latest_children
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.ledger.location import Location
from os_sdlc.ledger.tasks import Search, matching
from os_sdlc.model import (
    RECENTLY_FINISHED,
    Action,
    Branch,
    Cause,
    Dispatch,
    QueueStage,
    Task,
    TaskState,
    Worker,
)
from os_sdlc.model.replies import Why
from os_sdlc.model.rows import Board, DispatchStatus, Failure, GateRow, QueueRow, RedBaseRow, Row
from os_sdlc.system import checkouts
from os_sdlc.system.files import stat_or_none
from os_sdlc.text import time_or_none
from os_sdlc.workflow.kinds import kind_of, only_waits, work_at
from os_sdlc.workflow.steps.explain import logs_of, stays_at_a_question, why
from os_sdlc.workflow.steps.needs import needs_of, while_unreadable, while_waiting
from os_sdlc.workflow.steps.steps import action_of, task_fields
from os_sdlc.workflow.steps.work_summary import is_only_planned, landing_of, why_not_landed


def board(tx: Transaction, now: datetime, *, everything: bool = False) -> Board:
    active = tasks.active(tx)
    if everything:
        shown = active + tasks.finished(tx, None)
    else:
        shown = active + tasks.finished(tx, RECENTLY_FINISHED, children=False)
        older = tasks.needing_attention(tx).difference(each.id for each in shown)
        shown += tasks.with_ids(tx, list(older))[::-1]
        shown += _finished_children(tx, shown)
    rows = rows_of(tx, shown, now)
    found = _board(tx, rows, gates.unended(tx), now)
    return {**found, "queue": _queue(tx, now), "red_bases": red_bases(tx, rows)}


def _finished_children(tx: Transaction, parents: list[Task]) -> list[Task]:
    """Those that a parent is counting now, and those whose failure may be what stopped it."""
    unfinished = [each.id for each in parents if each.state != TaskState.COMPLETE]
    if not (families := latest_children(tx, unfinished)):
        return []
    awaiting = {each.task_id for each in dispatches.pending(tx) if each.worker == Worker.CHILDREN}
    ids = [
        child.id
        for parent, children in families.items()
        for child in children
        if child.state == TaskState.FAILED
        or (parent in awaiting and child.state != TaskState.ACTIVE)
    ]
    found = tasks.with_ids(tx, ids)
    return found + _finished_children(tx, found) if found else []


def board_matching(tx: Transaction, search: Search, now: datetime) -> Board:
    rows = rows_of(tx, matching(tx, search), now)
    shown = {row["dispatch_id"] for row in rows} - {None}
    found = _board(tx, rows, [each for each in gates.unended(tx) if each.dispatch_id in shown], now)
    ids = {row["implementation_id"] for row in rows}
    found["queue"] = [each for each in _queue(tx, now) if each["implementation_id"] in ids]
    found["red_bases"] = [each for each in red_bases(tx, rows) if each["stopped"]]
    return found


def board_of_open_dispatches(tx: Transaction, now: datetime) -> Board:
    ids = sorted({each.task_id for each in dispatches.pending(tx)})
    rows = rows_of(tx, [tasks.get(tx, id) for id in ids], now)
    return _board(tx, [row for row in rows if row["activity"]], [], now)


def _board(tx: Transaction, rows: list[Row], shown: Sequence[GateRecord], now: datetime) -> Board:
    return {
        "implementations": rows,
        "queue": [],
        "red_bases": [],
        "gates": [gate_fields(gate, now) for gate in shown],
        "ledger_paused": pauses.ledger_is_paused(tx),
    }


def _queue(tx: Transaction, now: datetime) -> list[QueueRow]:
    """Base by base, each in its order."""
    if not (entries := queue.in_line(tx)):
        return []
    from os_sdlc.workflow.landing import order

    by_id = {each.id: each for each in tasks.with_ids(tx, [each.task_id for each in entries])}
    lines: dict[tuple[str, str], list[queue.Entry]] = {}
    for each in entries:
        if each.is_open or by_id[each.task_id].active:
            lines.setdefault((each.git_folder, each.base), []).append(each)
    rows: list[QueueRow] = []
    for line in lines.values():
        held_back = order.held_back(line, order.moving_among(tx, line, now))
        are_back = {each.task_id for each in line if each.is_open}
        rows += [
            {
                "implementation_id": each.task_id,
                "task": by_id[each.task_id].text,
                "repository": by_id[each.task_id].repository,
                "base": str(each.base_branch),
                "stage": each.stage,
                "is_revert": each.request.is_revert,
                "held_back_by": held_back.get(each.id),
                "conflicts": order.conflicts_of(each),
                "age_seconds": _seconds_since(each.queued_at, now),
            }
            for each in line
            if each.stage != QueueStage.RESOLVING or each.task_id not in are_back
        ]
    return rows


def red_bases(tx: Transaction, rows: Sequence[Row]) -> list[RedBaseRow]:
    """One for each base. Any `resume` forgets the failure, while other tasks may still wait."""
    location, by_id = tx.location, {row["implementation_id"]: row for row in rows}
    known = {(each.git_folder, each.base): each for each in queue.red_bases(tx)}
    stopped: dict[tuple[str, str], list[Row]] = {line: [] for line in known}
    for row in (row for row in by_id.values() if _waits_for_its_base(tx, row)):
        owner = row
        while not owner["branch"] and owner["parent_id"] in by_id:  # it shares a worktree
            owner = by_id[owner["parent_id"] or 0]
        if owner["base"]:
            base = str(Branch(owner["base"], owner["remote"]))
            line = _git_folder(owner["repository"] or location.home), base
            stopped.setdefault(line, []).append(row)
    found: list[RedBaseRow] = []
    for (git_folder, base), its_own in stopped.items():
        red = known.get((git_folder, base))
        has_moved = bool(red and red.machine == location.machine and _has_moved(red))
        if has_moved and not its_own:
            continue
        its_own.sort(key=lambda row: row["implementation_id"])
        logs = (why["log"] for row in its_own for why in row["why"] if why["cause"])
        found.append(
            {
                "base": base,
                "repository": its_own[0]["repository"] if its_own else _repository(git_folder),
                "commit": red.base_commit if red else None,
                "gist": red.gist if red else None,
                "is_red": bool(red) and not has_moved,
                "has_moved": has_moved,
                "log": location.current_path(red.log_path) if red else next(logs, None),
                "stopped": [row["implementation_id"] for row in its_own],
                "command": _command_for_all(location, its_own),
            }
        )
    return found


def _waits_for_its_base(tx: Transaction, row: Row) -> bool:
    if row["not_landed"]:
        attempt = landings.attempt_of(tx, row["implementation_id"])
        return bool(attempt and attempt.cause == Cause.BASE_RED)
    if not any(why["cause"] == Cause.BASE_RED for why in row["why"]):
        return False
    can_resume = tx.location.command("resume", row["implementation_id"]) in row["commands"]
    return bool(row["verdicts"]) or (row["awaits_resume"] and can_resume)


def _command_for_all(location: Location, rows: Sequence[Row]) -> str | None:
    ids: dict[str, list[int]] = {"resume": [], "land": []}
    for row in rows:
        ids["land" if row["not_landed"] else "resume"].append(row["implementation_id"])
    return " && ".join(location.command(verb, *ids[verb]) for verb in ids if ids[verb]) or None


def _git_folder(repository: str) -> str:
    if checkouts.is_checkout(repository):
        return checkouts.common_git_folder(repository)
    return repository if checkouts.is_git_folder(repository) else os.path.join(repository, ".git")


def _repository(git_folder: str) -> str:
    return git_folder.removesuffix("/.git")


def _has_moved(red: queue.RedBase) -> bool:
    from os_sdlc.system.git import Git

    with suppress(Problem, OSError):  # the repository is gone
        git = Git.in_git_folder(red.git_folder)
        refs = (f"refs/{kind}/{red.base}" for kind in ("heads", "remotes"))
        return red.base_commit not in git("for-each-ref", "--format=%(objectname)", *refs).split()
    return True


def rows_of(tx: Transaction, shown: Sequence[Task], now: datetime) -> list[Row]:
    """For each, a row for its latest dispatch, or for each branch of a parallel node."""
    ids = [each.id for each in shown]
    latest: dict[int, list[Dispatch]] = {id: [] for id in ids}
    for dispatch in dispatches.of_latest_visits(tx, ids):
        latest[dispatch.task_id].append(dispatch)
    failures = {each.task_id: each for each in dispatches.last_failures(tx, ids)}
    awaited, all_paused = waiting(tx, shown), pauses.ledger_is_paused(tx)
    children = latest_children(tx, [each.id for each in shown if each.begun])
    failed = {each.id for each in shown if each.state == TaskState.FAILED}
    to_resume = failed and failed & tasks.needing_attention(tx)
    rows = []
    for each in shown:
        paused = each.active and (all_paused or bool(each.paused_at))
        own = latest[each.id], failures.get(each.id), awaited.get(each.id, ())
        rows += _rows(tx, each, *own, children.get(each.id, ()), paused, now)
    for row in rows if to_resume else ():
        row["awaits_resume"] = row["implementation_id"] in to_resume
    concerns = concerns_of(tx, [each.id for each in shown if each.branch and each.begun])
    for row in rows if concerns else ():
        row["concerns"] = concerns.get(row["implementation_id"], [])
    published = landings.published(tx, [each.id for each in shown if each.pull_request])
    for row in (row for row in rows if row["pull_request"]) if published else ():
        row["pull_request_state"] = published[row["implementation_id"]].state
    return rows


def _rows(
    tx: Transaction,
    task: Task,
    latest: list[Dispatch],
    failure: Dispatch | None,
    awaited: Sequence[Predecessor],
    children: Sequence[Child],
    paused: bool,
    now: datetime,
) -> list[Row]:
    landing = landing_of(tx.location, task)
    deciding: list[Why] = []
    with suppress(UnreadableMap):
        deciding = why(tx, task, latest)
    rows: list[Row] = []
    shown: Sequence[Dispatch | None] = latest
    for dispatch in shown or [None]:
        action: str
        try:
            if task.active:
                maps.of(tx, task)  # to learn whether it can be read
            if awaited:
                action, needs = Action.AWAIT_DEPENDENCIES, while_waiting(tx.location, task, awaited)
            else:
                action = _action(tx, task, dispatch, latest, paused, now)
                needs = needs_of(tx, task, dispatch, failure, deciding)
        except UnreadableMap as problem:
            action = Action.AWAIT_HUMAN if task.active else task.state
            needs = while_unreadable(tx.location, task, problem)
        status = status_of(tx, dispatch, now) if dispatch else _ready(task, now)
        if awaited:
            status["state"] = "waiting"
        row: Row = {
            "implementation_id": task.id,
            "task": task.text,
            "map": task.map_name,
            "implementation_state": task.state,
            "node": dispatch.node if dispatch else None,
            "dispatch_id": dispatch.id if dispatch else None,
            **status,
            "current_node": task.node if task.active else None,
            "last_failure": _failure(failure) if failure else None,
            "children_by_state": dict(Counter(each.state for each in children)),
            "why": deciding,
            "directory": task.directory,
            "directory_planned": is_only_planned(tx.location, task),
            "branch": task.branch,
            **task_fields(task, awaited),
            "landing": landing and str(landing),
            "pull_request_state": None,
            "not_landed": why_not_landed(tx, task),
            "concerns": [],
            "diffstat": None,
            "action": str(action),
            "paused": paused,
            "awaits_resume": False,
            **needs,
        }
        rows.append(row)
    return rows


def status_of(tx: Transaction, dispatch: Dispatch, now: datetime) -> DispatchStatus:
    return {
        "state": dispatch.shown_state,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": dispatch.detail,
        "activity": dispatch.activity,
        "age_seconds": _seconds_since(dispatch.created_at, now),
        "deadline_at": time_or_none(dispatch.deadline_at),
        "last_heard_at": time_or_none(_last_heard(tx, dispatch)),
        "resumes_at": time_or_none(dispatch.resumes_at),
        "host": dispatch.host,
        "model": dispatch.model,
        "fallback_for": dispatch.fallback_for,
        "session_id": dispatch.session_id,
        "worker": dispatch.worker,
        "wait_command": _wait_command(tx, dispatch),
        **logs_of(dispatch),
    }


def _wait_command(tx: Transaction, dispatch: Dispatch) -> str | None:
    if dispatch.pending and only_waits(dispatch):
        with suppress(UnreadableMap):
            node = maps.node_of(tx, dispatch)
            return kind_of(node).awaited(node)
    return None


def _ready(task: Task, now: datetime) -> DispatchStatus:
    """What stands in for a dispatch until the first is handed out."""
    return {
        "state": "ready",
        "verdict": None,
        "reason": None,
        "cause": None,
        "detail": None,
        "activity": None,
        "age_seconds": _seconds_since(task.created_at, now),
        "deadline_at": None,
        "last_heard_at": None,
        "resumes_at": None,
        "host": None,
        "model": None,
        "fallback_for": None,
        "session_id": None,
        "worker": None,
        "wait_command": None,
        "log": None,
        "stderr_log": None,
    }


def _failure(dispatch: Dispatch) -> Failure:
    return {
        "dispatch_id": dispatch.id,
        "node": dispatch.node,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": dispatch.detail,
    }


def gate_fields(gate: GateRecord, now: datetime) -> GateRow:
    return {
        "gate_id": gate.id,
        "dispatch_id": gate.dispatch_id,
        "command": gate.command,
        "gate_state": gate.state,
        "exit_status": gate.exit_status,
        "age_seconds": _seconds_since(gate.created_at, now),
        "directory": gate.checkout,
        "log": gate.log_path,
    }


def _seconds_since(moment: datetime, now: datetime) -> int:
    return max(0, int((now - moment).total_seconds()))


def _last_heard(tx: Transaction, dispatch: Dispatch) -> datetime | None:
    if not (dispatch.pending and dispatch.started_at):
        return None
    status = stat_or_none(dispatch.log_path or bindings.get(tx, dispatch.id).transcript)
    written = [datetime.fromtimestamp(status.st_mtime, UTC)] if status else []
    return max([dispatch.started_at, *written])


def _action(
    tx: Transaction,
    task: Task,
    dispatch: Dispatch | None,
    latest: list[Dispatch],
    paused: bool,
    now: datetime,
) -> str:
    if not task.active:
        return task.state
    if dispatch and dispatch.pending:
        return action_of(dispatch, now)
    if any(each.pending for each in latest):
        return Action.AWAIT_COMPLETION
    if stays_at_a_question(tx, task, latest):
        return Action.AWAIT_HUMAN
    if paused:
        return Action.PAUSED
    work = work_at(maps.of(tx, task), task.node)
    workers = {kind_of(node).worker for node in work}
    if Worker.CHILDREN in workers:
        return Action.AWAIT_CHILDREN
    return Action.DISPATCH if Worker.AGENT in workers else Action.RUN_GATE
