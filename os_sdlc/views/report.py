"""The read model of the report: what needs a person, what landed, and what is left for later."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from os_sdlc.errors import Problem, UnreadableMap
from os_sdlc.ledger import events, families, follow_ups, handoffs, maps, pauses, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.dependencies import landed_after
from os_sdlc.model import COMPLETE, Cause, LandingState, Task, TaskState
from os_sdlc.model.phrases import YOUR_ANSWER
from os_sdlc.model.rows import FollowUpRow, Report, ReportRow, Row
from os_sdlc.settings import Settings
from os_sdlc.text import timestamp
from os_sdlc.views import board_rules
from os_sdlc.views.board import red_bases, rows_of
from os_sdlc.workflow.briefs.quoting import latest_reviews
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.steering.approval import command_to_approve
from os_sdlc.workflow.steering.resume import node_to_resume_at, node_to_send_back_to
from os_sdlc.workflow.steps.work_summary import (
    diffstat_of,
    locate_work,
    recorded_place,
    review_of,
)
from os_sdlc.worktrees.landing.results import Result

_RESOLVE = "Resolve the open merge conflict."
_MEND = "Mend what fails the check."  # the brief has the check's output

SettingsOf = Callable[[str | None], Settings]  # of a repository


def empty_report(since: datetime) -> Report:
    return {
        "since": timestamp(since),
        "needs_you": [],
        "landed": [],
        "failed": [],
        "active": [],
        "finished": [],
        "follow_ups": [],
        "cost_usd": None,
        "red_bases": [],
        "ledger_paused": False,
    }


def tasks_to_report(tx: Transaction, since: datetime) -> list[Task]:
    """Those at work since then, and those that wait for a person, however old."""
    found = tasks.matching(tx, tasks.Search(since=since))
    older = tasks.needing_attention(tx).difference(each.id for each in found)
    return sorted([*found, *tasks.with_ids(tx, list(older))])


def report(
    ledger: Ledger,
    since: datetime,
    only: Collection[int] | None,
    settings_of: SettingsOf,
    caller_directory: str | None,
    now: datetime,
    board: Sequence[Row] = (),
) -> Report:
    """With `only`, it is of those tasks, whenever they were at work.

    With no `caller_directory`, git is not asked, so the rows lack their `diffstat`.
    `board` has rows that the caller has just read.
    """
    found = empty_report(since)
    with ledger.reading() as tx:
        chosen = tasks_to_report(tx, since) if only is None else tasks.with_ids(tx, list(only))
        by_id = {each.id: each for each in chosen}
        rows = _leading_rows(tx, chosen, board, now)
        costs = families.cost_with_descendants(tx, by_id)
        for row in rows:
            task = by_id[row["implementation_id"]]
            more: ReportRow = {
                **row,
                "cost_usd": costs.get(task.id),
                "reviews": _reviews(tx, task),
                "next_commands": _next_commands(tx, task, row),
                "revert_command": _revert_command(tx, task, settings_of),
                "work_location": None,
            }
            is_recent = only is not None or (task.landed_at or since) >= since
            _file(found, more, by_id.get(task.parent_id or 0), is_recent)
        found["follow_ups"] = _follow_ups(tx, only)
        found["cost_usd"] = handoffs.cost_since(tx, since)
        found["red_bases"] = [
            each for each in red_bases(tx, rows) if only is None or each["stopped"]
        ]
        found["ledger_paused"] = pauses.ledger_is_paused(tx)
    found["landed"].sort(key=lambda row: not row["concerns"])
    found["needs_you"].sort(key=lambda row: row["landing"] == LandingState.READY and _is_calm(row))
    landed = (row for row in found["landed"] if only is None or row["concerns"])  # as it is shown
    shown = (*found["needs_you"], *landed, *found["finished"])
    if caller_directory:
        _add_what_git_knows(ledger, shown, by_id, caller_directory)
    return found


def _leading_rows(
    tx: Transaction, chosen: Sequence[Task], board: Sequence[Row], now: datetime
) -> list[Row]:
    """A row that gets commands must agree with its task as that is now, so it is read afresh."""
    known = map(board_rules.leading_row, board_rules.by_task(board))
    at_work = (row for row in known if row["current_node"] and not row["verdicts"])
    rows = {row["implementation_id"]: row for row in at_work}
    others = [each for each in chosen if not (each.active and each.id in rows)]
    for own in board_rules.by_task(rows_of(tx, others, now)):
        rows[own[0]["implementation_id"]] = board_rules.leading_row(own)
    return [rows[each.id] for each in chosen]


def _is_calm(row: Row) -> bool:
    return not (row["not_landed"] or row["concerns"])


def _file(found: Report, row: ReportRow, parent: Task | None, landed_lately: bool) -> None:
    """A parent speaks for its children, unless one of them waits for a person."""
    heading, state = board_rules.heading_of(row), row["implementation_state"]
    has_landed = row["landing"] == LandingState.LANDED and landed_lately and not parent
    if has_landed:
        found["landed"].append(row)
    awaits_a_merge = state == TaskState.COMPLETE and row["pull_request_state"] == "open"
    is_held = row["awaits_resume"] and any(why["cause"] == Cause.HELD for why in row["why"])
    if heading in (board_rules.NEEDS_YOU, board_rules.READY_TO_LAND) or awaits_a_merge or is_held:
        found["needs_you"].append(row)
    elif parent:
        if state == TaskState.FAILED and parent.active and row["commands"]:
            found["failed"].append(row)
    elif state == TaskState.FAILED:
        found["failed"].append(row)
    elif not has_landed:
        found["active" if state == TaskState.ACTIVE else "finished"].append(row)


def _add_what_git_knows(
    ledger: Ledger, rows: Sequence[ReportRow], by_id: Mapping[int, Task], caller_directory: str
) -> None:
    unlanded = []
    for row in rows:
        task = by_id[row["implementation_id"]]
        is_complete = task.state == TaskState.COMPLETE
        if is_complete or task.landed_commit or row["verdicts"]:
            row["diffstat"] = diffstat_of(ledger.location, task)
        if is_complete and not (task.landed_at or task.pull_request):
            unlanded.append((row, task))
    places = [recorded_place(ledger.location, task) for _, task in unlanded]
    for (row, task), work in zip(unlanded, locate_work(places, caller_directory), strict=True):
        row["work_location"] = work
        if task.branch and row["next_commands"] == row["commands"]:  # and not a way to mend it
            with ledger.reading() as tx:
                review = review_of(tx, task)
            row["next_commands"] = review.commands_for(work)


def _reviews(tx: Transaction, task: Task) -> dict[str, str]:
    with suppress(UnreadableMap):
        if task.landed_commit or task.state == TaskState.COMPLETE:
            return {each.node: str(each.verdict) for each in latest_reviews(tx, task)}
    return {}


def _next_commands(tx: Transaction, task: Task, row: Row) -> list[str]:
    """Of all that a person could type, the likeliest way on."""
    command = tx.location.command
    if row["not_landed"]:
        return _after_a_refusal(tx, task, row["not_landed"]) or row["commands"]
    if not row["verdicts"]:
        return row["commands"]
    if replies := [each for each in row["commands"] if YOUR_ANSWER in each]:
        return replies
    if approve := command_to_approve(tx, task):
        return [command("diff", task.id), approve]
    has_failed = any(why["reason"] and why["cause"] != Cause.HELD for why in row["why"])
    if has_failed and (again := node_to_resume_at(tx, task)) != task.node:
        nodes = maps.of(tx, task).nodes
        answers = dict(zip(row["verdicts"], row["commands"], strict=False))
        leading_to = {nodes[task.node].edges[it]: answers[it] for it in reversed(answers)}
        step = nodes[again]
        if task.landed_commit and kind_of(step).reviewed_at(step):  # a merged one takes no more
            return [leading_to[COMPLETE]] if COMPLETE in leading_to else row["commands"]
        return [leading_to.get(again, command("resume", task.id)), *row["commands"][len(answers) :]]
    return row["commands"]


def _after_a_refusal(tx: Transaction, task: Task, refusal: str) -> list[str]:
    """Landing the same work again would end in the same way, so it goes back to its agent."""
    if not refusal.startswith((Result.CONFLICT, Result.CHECK_FAILED)):
        return []
    with suppress(UnreadableMap):
        is_a_conflict = refusal.startswith(Result.CONFLICT)
        if writer := node_to_send_back_to(maps.of(tx, task), has_a_conflict=is_a_conflict):
            note = _RESOLVE if is_a_conflict else _MEND
            return [tx.location.command("resume", task.id, "--at", writer, "--note", note)]
    return []


def _revert_command(tx: Transaction, task: Task, settings_of: SettingsOf) -> str | None:
    """None where `revert` would refuse. The later work that it would insist on is named too."""
    is_ours = task.landed_commit and not (task.pull_request or task.parent_id or task.reverted_at)
    if not is_ours or task.active or events.landings_since_reopened(tx, task.id) > 1:
        return None
    flags: list[str] = []
    with suppress(Problem):  # `revert` says what is wrong with the map or the settings
        map, settings = maps.of(tx, task), settings_of(task.repository)
        if task.remote and not settings.landing.push:
            flags += ["--push", task.remote]
        if not (map.vars.get("check") or settings.vars.get("check")):
            checks = [each.text for each in map.nodes.values() if kind_of(each).lands]
            flags += ["--check", checks[0].strip()] if checks else []
    return tx.location.command("revert", *sorted([task.id, *landed_after(tx, task)]), *flags)


def _follow_ups(tx: Transaction, only: Collection[int] | None) -> list[FollowUpRow]:
    return [
        {
            "follow_up_id": each.id,
            "implementation_id": each.task_id,
            "dispatch_id": each.dispatch_id,
            "noticed_at": timestamp(each.noticed_at),
            "task": each.text,
            "command": tx.location.command("start", "--follow-up", each.id),
        }
        for each in follow_ups.not_started(tx)
        if only is None or each.task_id in only
    ]
