"""The read model of all implementations. Every view draws these rows, and `--json` prints them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from os_sdlc.errors import Problem, UnreadableMap
from os_sdlc.hosts.records import modified
from os_sdlc.ledger import bindings, dispatches, gates, implementations, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import Predecessor
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.ledger.searching import Search, matching
from os_sdlc.model import (
    Action,
    Activity,
    Dispatch,
    Implementation,
    ImplementationState,
    Worker,
)
from os_sdlc.model.phrases import why_in_words
from os_sdlc.model.rows import (
    RECENTLY_FINISHED,
    Board,
    DispatchStatus,
    Failure,
    GateRow,
    Needs,
    Row,
)
from os_sdlc.model.steps import LandingState, Why
from os_sdlc.text import time_or_none
from os_sdlc.workflow.accepting import acceptable
from os_sdlc.workflow.choices import answer_commands, if_stranded
from os_sdlc.workflow.explaining import logs_of, why
from os_sdlc.workflow.kinds import kind_of, work_at
from os_sdlc.workflow.reviewing import is_only_planned, landing_of, review_of, why_not_landed
from os_sdlc.workflow.scheduler import waiting
from os_sdlc.workflow.steps import action_of, particulars


def board(tx: Transaction, now: datetime, *, everything: bool = False) -> Board:
    finished = implementations.finished(tx, None if everything else RECENTLY_FINISHED)
    shown = [*implementations.active(tx), *finished]
    return {
        "implementations": rows_of(tx, shown, now),
        "gates": [gate_fields(gate, now) for gate in gates.unended(tx)],
    }


def board_matching(tx: Transaction, search: Search, now: datetime) -> Board:
    rows = rows_of(tx, matching(tx, search), now)
    shown = {row["dispatch_id"] for row in rows} - {None}
    theirs = [gate_fields(gate, now) for gate in gates.unended(tx) if gate.dispatch_id in shown]
    return {"implementations": rows, "gates": theirs}


def board_of_open_dispatches(tx: Transaction, now: datetime) -> Board:
    ids = sorted({each.implementation_id for each in dispatches.pending(tx)})
    rows = rows_of(tx, [implementations.get(tx, id) for id in ids], now)
    return {"implementations": [row for row in rows if row["activity"]], "gates": []}


def rows_of(tx: Transaction, shown: Sequence[Implementation], now: datetime) -> list[Row]:
    """For each, a row for its latest dispatch, or for each branch of a parallel node."""
    ids = [each.id for each in shown]
    latest: dict[int, list[Dispatch]] = {id: [] for id in ids}
    for dispatch in dispatches.of_latest_visits(tx, ids):
        latest[dispatch.implementation_id].append(dispatch)
    failures = {each.implementation_id: each for each in dispatches.last_failures(tx, ids)}
    awaited = waiting(tx, shown)
    return [
        row
        for each in shown
        for row in _rows(
            tx, each, latest[each.id], failures.get(each.id), awaited.get(each.id, ()), now
        )
    ]


def _rows(
    tx: Transaction,
    implementation: Implementation,
    latest: list[Dispatch],
    failure: Dispatch | None,
    awaited: Sequence[Predecessor],
    now: datetime,
) -> list[Row]:
    landing = landing_of(tx.location, implementation)
    deciding = why(tx, implementation, latest)
    rows: list[Row] = []
    shown: Sequence[Dispatch | None] = latest
    for dispatch in shown or [None]:
        try:
            if implementation.active:
                maps.of(tx, implementation)  # to learn whether it can be read
            if awaited:
                action, needs = _awaiting(tx, implementation, awaited)
            else:
                action = _action(tx, implementation, dispatch, latest, now)
                needs = _needs(tx, implementation, dispatch, failure, deciding)
        except UnreadableMap as problem:
            action, needs = _stuck(tx, implementation, problem)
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
            "why": deciding,
            "directory": implementation.directory,
            "directory_planned": is_only_planned(tx.location, implementation),
            "branch": implementation.branch,
            **particulars(implementation, awaited),
            "landing": landing and str(landing),
            "not_landed": why_not_landed(tx, implementation),
            "diffstat": None,
            "action": str(action),
            **needs,
        }
        rows.append(row)
    return rows


def status_of(tx: Transaction, dispatch: Dispatch, now: datetime) -> DispatchStatus:
    return {
        "state": dispatch.shown_state,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "detail": dispatch.detail,
        "activity": dispatch.activity,
        "age_seconds": _seconds_since(dispatch.created_at, now),
        "deadline_at": time_or_none(dispatch.deadline_at),
        "last_heard_at": time_or_none(_last_heard(tx, dispatch)),
        **logs_of(dispatch),
    }


def _ready(implementation: Implementation, now: datetime) -> DispatchStatus:
    """What stands in for a dispatch until the first is handed out."""
    return {
        "state": "ready",
        "verdict": None,
        "reason": None,
        "detail": None,
        "activity": None,
        "age_seconds": _seconds_since(implementation.created_at, now),
        "deadline_at": None,
        "last_heard_at": None,
        "log": None,
        "stderr_log": None,
    }


def _failure(dispatch: Dispatch) -> Failure:
    return {
        "dispatch_id": dispatch.id,
        "node": dispatch.node,
        "reason": dispatch.reason,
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
    status = modified(dispatch.log_path or bindings.get(tx, dispatch.id).transcript)
    written = [datetime.fromtimestamp(status.st_mtime, UTC)] if status else []
    return max([dispatch.started_at, *written])


def _action(
    tx: Transaction,
    implementation: Implementation,
    dispatch: Dispatch | None,
    latest: list[Dispatch],
    now: datetime,
) -> str:
    if not implementation.active:
        return implementation.state
    if dispatch and dispatch.pending:
        return action_of(dispatch, now)
    if any(each.pending for each in latest):
        return Action.AWAIT_COMPLETION
    work = work_at(maps.of(tx, implementation), implementation.node)
    workers = {kind_of(node).worker for node in work}
    return Action.DISPATCH if Worker.AGENT in workers else Action.RUN_GATE


def _no_needs() -> Needs:
    return {"question": None, "background": None, "verdicts": [], "commands": []}


def _awaiting(
    tx: Transaction, implementation: Implementation, awaited: Sequence[Predecessor]
) -> tuple[str, Needs]:
    needs = _no_needs()
    if stranded := if_stranded(tx.location, implementation.id, awaited):
        needs["question"], needs["commands"] = stranded
    return Action.AWAIT_DEPENDENCIES, needs


def _stuck(tx: Transaction, implementation: Implementation, problem: Problem) -> tuple[str, Needs]:
    needs = _no_needs()
    if not implementation.active:
        return implementation.state, needs
    cancel = tx.location.command("cancel", implementation.id)
    question = f"It can't go on: {problem.message}. Upgrade os-sdlc, or cancel it."
    return Action.AWAIT_HUMAN, {**needs, "question": question, "commands": [cancel]}


def _needs(
    tx: Transaction,
    implementation: Implementation,
    dispatch: Dispatch | None,
    failure: Dispatch | None,
    deciding: list[Why],
) -> Needs:
    """What a person is asked, and the commands that they might type."""
    command = tx.location.command
    needs = _no_needs()
    if dispatch and dispatch.activity == Activity.NEEDS_RESPONSE:
        if dispatch.worker != Worker.PERSON:
            return {**needs, "question": "Its agent waits at a permission prompt in the host."}
        node = maps.of(tx, implementation).nodes[dispatch.node]
        others = [each for each in deciding if not failure or each["dispatch_id"] != failure.id]
        needs = {
            "question": node.text,
            "background": why_in_words(others) or None,
            "verdicts": node.verdicts,
            "commands": answer_commands(tx.location, dispatch, node),
        }
    elif implementation.state == ImplementationState.FAILED:
        needs["commands"] = [command("resume", implementation.id)]
    elif landing_of(tx.location, implementation) == LandingState.READY:
        return {**needs, "commands": review_of(tx, implementation).commands()}
    if needs["commands"] and failure:
        for late in acceptable(tx, implementation):
            needs["commands"].append(command("resume", implementation.id, "--accept", late.id))
    return needs
