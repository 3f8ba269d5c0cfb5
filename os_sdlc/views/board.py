"""The read model of all implementations. Every view draws these rows, and `--json` prints them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import UnreadableMap
from os_sdlc.ledger import bindings, dispatches, gates, implementations, loose_ends, maps, pauses
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import waiting
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.ledger.progress import Child, latest_children
from os_sdlc.model import (
    RECENTLY_FINISHED,
    Action,
    Dispatch,
    Implementation,
    ImplementationState,
    Worker,
)
from os_sdlc.system.reading import stat_or_none
from os_sdlc.text import time_or_none
from os_sdlc.views.needs import needs_of, while_awaiting, while_stuck
from os_sdlc.workflow.explaining import logs_of, why
from os_sdlc.workflow.kinds import kind_of, only_waits, work_at
from os_sdlc.workflow.particulars import action_of, particulars
from os_sdlc.workflow.reviewing import is_only_planned, landing_of, why_not_landed

if TYPE_CHECKING:
    from os_sdlc.ledger.dependencies import Predecessor
    from os_sdlc.ledger.searching import Search
    from os_sdlc.model.rows import Board, DispatchStatus, Failure, GateRow, Row


def board(tx: Transaction, now: datetime, *, everything: bool = False) -> "Board":
    active = implementations.active(tx)
    if everything:
        shown = active + implementations.finished(tx, None)
    else:
        shown = active + implementations.finished(tx, RECENTLY_FINISHED, children=False)
        older = loose_ends.ids(tx).difference(each.id for each in shown)
        shown += implementations.with_ids(tx, list(older))[::-1]
        shown += _finished_children(tx, shown)
    return _board(tx, rows_of(tx, shown, now), gates.unended(tx), now)


def _finished_children(tx: Transaction, parents: list[Implementation]) -> list[Implementation]:
    """Those that a parent is counting now, and those whose failure may be what stopped it."""
    unfinished = [each.id for each in parents if each.state != ImplementationState.COMPLETE]
    if not (families := latest_children(tx, unfinished)):
        return []
    awaiting = {
        each.implementation_id for each in dispatches.pending(tx) if each.worker == Worker.CHILDREN
    }
    ids = [
        child.id
        for parent, children in families.items()
        for child in children
        if child.state == ImplementationState.FAILED
        or (parent in awaiting and child.state != ImplementationState.ACTIVE)
    ]
    found = implementations.with_ids(tx, ids)
    return found + _finished_children(tx, found) if found else []


def board_matching(tx: Transaction, search: "Search", now: datetime) -> "Board":
    from os_sdlc.ledger.searching import matching

    rows = rows_of(tx, matching(tx, search), now)
    shown = {row["dispatch_id"] for row in rows} - {None}
    return _board(tx, rows, [each for each in gates.unended(tx) if each.dispatch_id in shown], now)


def board_of_open_dispatches(tx: Transaction, now: datetime) -> "Board":
    ids = sorted({each.implementation_id for each in dispatches.pending(tx)})
    rows = rows_of(tx, [implementations.get(tx, id) for id in ids], now)
    return _board(tx, [row for row in rows if row["activity"]], [], now)


def _board(
    tx: Transaction, rows: "list[Row]", shown: Sequence[GateRecord], now: datetime
) -> "Board":
    return {
        "implementations": rows,
        "gates": [gate_fields(gate, now) for gate in shown],
        "ledger_paused": pauses.ledger_is_paused(tx),
    }


def rows_of(tx: Transaction, shown: Sequence[Implementation], now: datetime) -> "list[Row]":
    """For each, a row for its latest dispatch, or for each branch of a parallel node."""
    ids = [each.id for each in shown]
    latest: dict[int, list[Dispatch]] = {id: [] for id in ids}
    for dispatch in dispatches.of_latest_visits(tx, ids):
        latest[dispatch.implementation_id].append(dispatch)
    failures = {each.implementation_id: each for each in dispatches.last_failures(tx, ids)}
    awaited, all_paused = waiting(tx, shown), pauses.ledger_is_paused(tx)
    children = latest_children(tx, [each.id for each in shown if each.begun])
    failed = {each.id for each in shown if each.state == ImplementationState.FAILED}
    to_resume = failed and failed & loose_ends.ids(tx)
    rows = []
    for each in shown:
        paused = each.active and (all_paused or bool(each.paused_at))
        own = latest[each.id], failures.get(each.id), awaited.get(each.id, ())
        rows += _rows(tx, each, *own, children.get(each.id, ()), paused, now)
    for row in rows if to_resume else ():
        row["awaits_resume"] = row["implementation_id"] in to_resume
    return rows


def _rows(
    tx: Transaction,
    implementation: Implementation,
    latest: list[Dispatch],
    failure: Dispatch | None,
    awaited: "Sequence[Predecessor]",
    children: Sequence[Child],
    paused: bool,
    now: datetime,
) -> "list[Row]":
    landing = landing_of(tx.location, implementation)
    deciding = why(tx, implementation, latest)
    rows: list[Row] = []
    shown: Sequence[Dispatch | None] = latest
    for dispatch in shown or [None]:
        try:
            if implementation.active:
                maps.of(tx, implementation)  # to learn whether it can be read
            if awaited:
                action, needs = while_awaiting(tx, implementation, awaited)
            else:
                action = _action(tx, implementation, dispatch, latest, paused, now)
                needs = needs_of(tx, implementation, dispatch, failure, deciding)
        except UnreadableMap as problem:
            action, needs = while_stuck(tx, implementation, problem)
        status = status_of(tx, dispatch, now) if dispatch else _ready(implementation, now)
        if awaited:
            status["state"] = "waiting"
        row: Row = {
            "implementation_id": implementation.id,
            "task": implementation.task,
            "map": implementation.map_name,
            "implementation_state": implementation.state,
            "node": dispatch.node if dispatch else None,
            "dispatch_id": dispatch.id if dispatch else None,
            **status,
            "current_node": implementation.node if implementation.active else None,
            "last_failure": _failure(failure) if failure else None,
            "children_by_state": dict(Counter(each.state for each in children)),
            "why": deciding,
            "directory": implementation.directory,
            "directory_planned": is_only_planned(tx.location, implementation),
            "branch": implementation.branch,
            **particulars(implementation, awaited),
            "landing": landing and str(landing),
            "not_landed": why_not_landed(tx, implementation),
            "diffstat": None,
            "action": str(action),
            "paused": paused,
            "awaits_resume": False,
            **needs,
        }
        rows.append(row)
    return rows


def status_of(tx: Transaction, dispatch: Dispatch, now: datetime) -> "DispatchStatus":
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
        "session_id": dispatch.session_id,
        "worker": dispatch.worker,
        "wait_command": _wait_command(tx, dispatch),
        **logs_of(dispatch),
    }


def _wait_command(tx: Transaction, dispatch: Dispatch) -> str | None:
    if dispatch.pending and only_waits(dispatch):
        with suppress(UnreadableMap):
            task = implementations.get(tx, dispatch.implementation_id)
            return maps.of(tx, task).nodes[dispatch.node].text
    return None


def _ready(implementation: Implementation, now: datetime) -> "DispatchStatus":
    """What stands in for a dispatch until the first is handed out."""
    return {
        "state": "ready",
        "verdict": None,
        "reason": None,
        "cause": None,
        "detail": None,
        "activity": None,
        "age_seconds": _seconds_since(implementation.created_at, now),
        "deadline_at": None,
        "last_heard_at": None,
        "resumes_at": None,
        "host": None,
        "session_id": None,
        "worker": None,
        "wait_command": None,
        "log": None,
        "stderr_log": None,
    }


def _failure(dispatch: Dispatch) -> "Failure":
    return {
        "dispatch_id": dispatch.id,
        "node": dispatch.node,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": dispatch.detail,
    }


def gate_fields(gate: GateRecord, now: datetime) -> "GateRow":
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
    implementation: Implementation,
    dispatch: Dispatch | None,
    latest: list[Dispatch],
    paused: bool,
    now: datetime,
) -> str:
    if not implementation.active:
        return implementation.state
    if dispatch and dispatch.pending:
        return action_of(dispatch, now)
    if any(each.pending for each in latest):
        return Action.AWAIT_COMPLETION
    if paused:
        return Action.PAUSED
    work = work_at(maps.of(tx, implementation), implementation.node)
    workers = {kind_of(node).worker for node in work}
    if Worker.CHILDREN in workers:
        return Action.AWAIT_CHILDREN
    return Action.DISPATCH if Worker.AGENT in workers else Action.RUN_GATE
