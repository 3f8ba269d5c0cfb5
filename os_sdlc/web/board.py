"""The board's page."""

import re
from collections import Counter
from contextlib import suppress

from flask import Flask, render_template, request

from os_sdlc.api.web_page import Ways
from os_sdlc.client import Client
from os_sdlc.errors import Problem
from os_sdlc.model import (
    DEFAULT_MAP,
    RECENTLY_FINISHED,
    Action,
    Activity,
    Cause,
    Json,
    LandingState,
    Worker,
)
from os_sdlc.model.rows import ReportRow, Row
from os_sdlc.views import board_rules, wording
from os_sdlc.views.board_rules import Tree

_MOST_IN_A_SECTION = 100
_MOST_LANDED = 20  # in the report. The rest are under `Done`
_STATES = (
    "active",
    "waiting",
    "paused",
    "failed",
    "unlanded",
    "landed",
    "reverted",
    "complete",
    "cancelled",
)
_FOR_A_WORKER = (Action.DISPATCH, Action.RUN_GATE)
_PERIODS = {"12h": "12 hours", "24h": "24 hours", "7d": "7 days", "30d": "30 days"}

RUNNING, UP_NEXT, DONE = "Running", "Up next", "Done"
# Each section, in order, with its colour.
_TONES = {
    board_rules.NEEDS_YOU: "asking",
    board_rules.FAILED: "failed",
    board_rules.READY_TO_LAND: "complete",
    RUNNING: "running",
    UP_NEXT: "ready",
    board_rules.PAUSED: "ready",
    board_rules.WAITING: "ready",
    DONE: "ready",
}


def add_board(app: Flask, client: Client) -> None:
    @app.get("/")
    def board_page() -> str:
        everything = "all" in request.args
        filters = {name: request.args.get(name) or None for name in ("grep", "state", "since")}
        number = re.fullmatch(r"(?i)\s*(?:task|#)?\s*([0-9]{1,18})\s*", filters["grep"] or "")
        found = client.search(all=everything, id=int(number[1]) if number else None, **filters)
        rows, is_filtered = found["implementations"], any(filters.values())
        whole_ledger = client.status() if is_filtered else found
        common = _for_the_queue(client)
        if not any(whole_ledger.values()):
            return render_template("empty.html", **common)
        headed, around = _sections(rows), client.surroundings(rows)
        report = None if is_filtered or everything else client.report_beside(rows)
        landed = [row for row in report["landed"] if not row["current_node"]] if report else []
        del landed[_MOST_LANDED:]
        shown = {
            heading: (trees, 0) if everything else _shortened(trees, is_filtered, landed)
            for heading, trees in headed.items()
        }
        to_steer = [*landed, *filter(_has_a_choice, rows)]
        ways = client.ways({row["implementation_id"] for row in to_steer})
        return render_template(
            "board.html",
            headed=headed,
            shown=shown,
            report=report,
            landed=landed,
            tones=_TONES,
            counts=_counts(whole_ledger["implementations"], around.task_count),
            around=around,
            ways=ways,
            interrupted=[id for id, each in ways.items() if _was_interrupted(each)],
            spent=_spent(around.costs, rows),
            ready=len({row["implementation_id"] for row in rows if row["action"] in _FOR_A_WORKER}),
            repositories=wording.repository_names(rows, client.repository),
            queues=board_rules.queues(found),
            red_bases=found["red_bases"],
            stopped_by_a_base=board_rules.stopped_by_a_base(found),
            gates=found["gates"],
            ledger_paused=found["ledger_paused"],
            filters=filters,
            is_filtered=is_filtered,
            states=_STATES,
            periods=_PERIODS,
            whole=everything or is_filtered,
            more=not (everything or is_filtered) and _finished(headed) >= RECENTLY_FINISHED,
            now=client.now,
            **common,
        )


def _sections(rows: list[Row]) -> dict[str, list[Tree]]:
    """Those of `status`, but with what runs apart from what only could."""
    found = board_rules.sections(rows)
    found[DONE] = found.pop(board_rules.FINISHED, [])
    for tree in found.pop(board_rules.ACTIVE, []):
        found.setdefault(RUNNING if _is_running(tree) else UP_NEXT, []).append(tree)
    return {heading: found[heading] for heading in _TONES if found.get(heading)}


def _is_running(tree: Tree) -> bool:
    workers = (Worker.AGENT, Worker.COMMAND)
    its_own = (
        row["activity"] == Activity.WORKING and row["worker"] in workers for row in tree.rows
    )
    return any(its_own) or any(map(_is_running, tree.children))


def _counts(rows: list[Row], task_count: int) -> Counter[str]:
    """Each task counts once, a child too. Those that have no row are done."""
    counts = Counter(_counted_under(Tree(own, [])) for own in board_rules.by_task(rows))
    counts[DONE] += task_count - counts.total()
    return counts


def _counted_under(task: Tree) -> str:
    if (heading := board_rules.heading_of(task.row)) != board_rules.ACTIVE:
        return DONE if heading == board_rules.FINISHED else heading
    if _is_running(task):
        return RUNNING
    return board_rules.WAITING if task.rows[0]["action"] == Action.AWAIT_CHILDREN else UP_NEXT


def _has_a_choice(row: Row) -> bool:
    has_work = row["landing"] in (LandingState.READY, LandingState.LANDED)
    return has_work or bool(row["question"] or row["commands"])


def _was_interrupted(ways: Ways) -> bool:
    return bool(ways.attempt and ways.attempt.cause == Cause.INTERRUPTED)


def _for_the_queue(client: Client) -> Json:
    """The form's defaults. Bad settings don't hide the board: queueing a task reports them."""
    map, in_a_worktree = DEFAULT_MAP, True
    with suppress(Problem):
        settings = client.settings()
        map, in_a_worktree = settings.map, settings.worktree or "worktree" not in settings.sources
    maps = sorted({*client.map_names(), map})
    return {"maps": maps, "default_map": map, "in_a_worktree": in_a_worktree}


def _shortened(
    trees: list[Tree], is_filtered: bool, reported: list[ReportRow]
) -> tuple[list[Tree], int]:
    """Without those that the report has."""
    ids = {row["implementation_id"] for row in reported}
    trees = [tree for tree in trees if tree.id not in ids]
    shown = (trees if is_filtered else board_rules.shortened(trees)[0])[:_MOST_IN_A_SECTION]
    return shown, len(trees) - len(shown)


def _spent(costs: dict[int, float], rows: list[Row]) -> float | None:
    """A parent's cost has its children's in it."""
    ids = {row["implementation_id"] for row in rows}
    counted = costs.keys() & {
        row["implementation_id"] for row in rows if row["parent_id"] not in ids
    }
    return sum(costs[id] for id in counted) if counted else None


def _finished(headed: dict[str, list[Tree]]) -> int:
    return sum(not tree.row["current_node"] for trees in headed.values() for tree in trees)
