"""The board's page."""

from contextlib import suppress

from flask import Flask, render_template, request

from os_sdlc.client import Client
from os_sdlc.errors import Problem
from os_sdlc.model import DEFAULT_MAP, RECENTLY_FINISHED, Action, Json
from os_sdlc.model.rows import Row
from os_sdlc.views import board_rules, wording
from os_sdlc.web.actions import Landings

_MOST_IN_A_SECTION = 100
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


def add_board(app: Flask, client: Client, landings: Landings) -> None:
    @app.get("/")
    def board_page() -> str:
        everything = "all" in request.args
        filters = {name: request.args.get(name) or None for name in ("grep", "state", "since")}
        found = client.status(all=everything, **filters)
        rows, is_filtered = found["implementations"], any(filters.values())
        common = _for_the_queue(client)
        if not (any(found.values()) or is_filtered):
            return render_template("empty.html", **common)
        for row in rows:
            landings.forget_if_moved_on(row["implementation_id"], row["dispatch_id"] or 0)
        headed = board_rules.sections(rows)
        around = client.surroundings(rows) if rows else None
        ready = {row["implementation_id"] for row in rows if row["action"] in _FOR_A_WORKER}
        return render_template(
            "board.html",
            headed=headed,
            shown={
                heading: (trees, 0) if everything else _shortened(trees, is_filtered)
                for heading, trees in headed.items()
            },
            around=around,
            spent=_spent(around.costs, rows) if around else None,
            ready=len(ready),
            repositories=wording.repository_names(rows, client.repository),
            queues=board_rules.queues(found),
            red_bases=found["red_bases"],
            stopped_by_a_base=board_rules.stopped_by_a_base(found),
            gates=found["gates"],
            ledger_paused=found["ledger_paused"],
            landings=landings.latest,
            filters=filters,
            is_filtered=is_filtered,
            states=_STATES,
            periods=_PERIODS,
            whole=everything or is_filtered,
            more=not (everything or is_filtered) and _finished(headed) >= RECENTLY_FINISHED,
            now=client.now,
            **common,
        )


def _for_the_queue(client: Client) -> Json:
    """The form's defaults. Bad settings don't hide the board: queueing a task reports them."""
    map, in_a_worktree = DEFAULT_MAP, True
    with suppress(Problem):
        settings = client.settings()
        map, in_a_worktree = settings.map, settings.worktree or "worktree" not in settings.sources
    maps = sorted({*client.map_names(), map})
    return {"maps": maps, "default_map": map, "in_a_worktree": in_a_worktree}


def _shortened(
    trees: list[board_rules.Tree], is_filtered: bool
) -> tuple[list[board_rules.Tree], int]:
    shown = (trees if is_filtered else board_rules.shortened(trees)[0])[:_MOST_IN_A_SECTION]
    return shown, len(trees) - len(shown)


def _spent(costs: dict[int, float], rows: list[Row]) -> float | None:
    """A parent's cost has its children's in it."""
    ids = {row["implementation_id"] for row in rows}
    counted = costs.keys() & {
        row["implementation_id"] for row in rows if row["parent_id"] not in ids
    }
    return sum(costs[id] for id in counted) if counted else None


def _finished(headed: dict[str, list[board_rules.Tree]]) -> int:
    return sum(not tree.row["current_node"] for trees in headed.values() for tree in trees)
