"""A task's page, and the parts that it fetches by itself: its diff's files, and its log."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from flask import Flask, abort, render_template, request

from os_sdlc.api.replies import Diff
from os_sdlc.api.web_page import Edge, Journey
from os_sdlc.client import Client
from os_sdlc.errors import Problem
from os_sdlc.model import Json, Worker
from os_sdlc.model.replies import EntryKind, LogEntry
from os_sdlc.model.rows import DispatchRow, EventRow, History
from os_sdlc.views import wording
from os_sdlc.web import diffs, layout, offers
from os_sdlc.web.actions import Landings

LOG_BYTES = 16 * 1024

# A page that only brings itself up to date keeps the diff that it has.
REFRESH_HEADER = "X-Os-Sdlc-Refresh"


class Trail(NamedTuple):
    routes: Counter[tuple[str, str, str]]  # from a node, by a verdict, to a node
    visits: dict[str, set[int]]
    tones: dict[str, str]  # by the latest dispatch of each node

    def times_taken(self, edge: Edge) -> int:
        return self.routes[edge.source, edge.verdict, edge.target]

    def times_at(self, *names: str) -> int:
        return len({visit for name in names for visit in self.visits.get(name, ())})


def trail_of(history: History, journey: Journey) -> Trail:
    visits, tones = defaultdict(set), {}
    for dispatch in history["dispatches"]:
        visits[dispatch["node"]].add(dispatch["visit"])
        tones[dispatch["node"]] = wording.tone(dispatch)
    return Trail(Counter(journey.routes), visits, tones)


class JournalEntry(NamedTuple):
    events: list[EventRow]
    dispatch: DispatchRow | None = None
    stderr: str = ""  # of an agent that failed

    @property
    def seconds(self) -> float | None:
        """How long its dispatch took, once that has settled."""
        if not (self.dispatch and self.dispatch["settled_at"]):
            return None
        began = datetime.fromisoformat(self.dispatch["started_at"] or self.dispatch["created_at"])
        return (datetime.fromisoformat(self.dispatch["settled_at"]) - began).total_seconds()


def journal_entries(client: Client, history: History) -> list[JournalEntry]:
    def end_of(path: str | None) -> str:
        return client.log_tail(history["machine"], path, LOG_BYTES)

    of_dispatch: dict[int | None, JournalEntry] = {
        each["dispatch_id"]: JournalEntry(
            [], each, end_of(each["stderr_log"]) if each["reason"] else ""
        )
        for each in history["dispatches"]
    }
    listed = []
    for event in history["events"]:
        entry = of_dispatch.get(event["dispatch_id"]) or JournalEntry([])
        if not entry.events:
            listed.append(entry)
        entry.events.append(event)
    return listed


def add_task_pages(app: Flask, client: Client, landings: Landings) -> None:
    quiet = Client(client.db)  # a diff's warnings would come at every refresh

    @app.get("/implementations/<int:id>")
    def task_page(id: int) -> str:
        history, travelled = client.implementation_status(id), client.journey(id)
        # In a person's own checkout the changes may be anyone's, so none are shown.
        diff, trouble = _diff_of(quiet, history) if travelled.worktree_owner else (None, None)
        is_a_refresh = REFRESH_HEADER in request.headers
        landings.forget_if_moved_on(id, offers.latest_id(history["dispatches"]))
        latest = list({each["node"]: each for each in history["dispatches"]}.values())
        writers = [
            each["node"] for each in history["dispatches"] if each["node"] in travelled.writers
        ]
        return render_template(
            "task.html",
            it=history,
            journey=travelled,
            last_writer=writers[-1] if writers else None,
            diff=diff,
            diff_trouble=trouble,
            files=diffs.files_of(diff) if diff and not is_a_refresh else [],
            shown_tree=diff["tree"] if diff and not is_a_refresh else None,
            reviews=[
                each for each in latest if each["node"] in travelled.reviewers and _has_ended(each)
            ],
            checks=[each for each in latest if _is_a_check(each)],
            around=client.surroundings([history]),
            next_id=client.next_to_land(id),
            landing=landings.latest.get(id),
            picture=layout.lay_out(travelled),
            trail=trail_of(history, travelled),
            entries=journal_entries(client, history),
            now=client.now,
        )

    @app.get("/implementations/<int:id>/change")
    def change(id: int) -> Json:
        """For the board, which asks once for each task that it offers to land."""
        diff = quiet.diff(id)
        words = render_template("change.html", files=diff["files"])
        return {"tree": diff["tree"], "html": words, "has_check": bool(client.journey(id).check)}

    @lru_cache(maxsize=4)
    def files_in(id: int, tree: str) -> list[diffs.File]:
        if (diff := quiet.diff(id))["tree"] != tree:
            abort(409)
        return diffs.files_of(diff)

    @app.get("/implementations/<int:id>/diff/<tree>/<int:number>")
    def file_of_a_diff(id: int, tree: str, number: int) -> Json:
        if number >= len(files := files_in(id, tree)):
            abort(404)
        if "colours" in request.args:
            return {"lines": diffs.coloured(files[number])}
        return {"html": render_template("lines.html", file=files[number])}

    @app.get("/implementations/<int:id>/log")
    def log(id: int) -> Json:
        after = request.args.get("after")
        with closing(client.log_pages(id, after=after, following=True)) as pages:
            page = next(pages)
        html = render_template("log.html", entries=_joined(page["entries"]), id=id)
        return {"html": html, "position": page["position"], "more": page["more"]}


def _diff_of(client: Client, task: History) -> tuple[Diff | None, Problem | None]:
    if task["directory_planned"]:
        return None, None
    try:
        return client.diff(task["implementation_id"]), None
    except Problem as problem:
        return None, problem


def _has_ended(dispatch: DispatchRow) -> bool:
    return dispatch["settled_at"] is not None


def _is_a_check(dispatch: DispatchRow) -> bool:
    return dispatch["worker"] == Worker.COMMAND and bool(dispatch["content"])


def _joined(entries: Iterable[LogEntry]) -> list[LogEntry]:
    """A check's lines become one entry: a browser is slow with a hundred thousand elements."""
    joined: list[LogEntry] = []
    for (kind, *_), run in groupby(entries, lambda each: (each["kind"], each["dispatch_id"])):
        alike = list(run)
        if kind == EntryKind.OUTPUT:
            alike = [{**alike[0], "text": "\n".join(each["text"] for each in alike)}]
        joined += alike
    return joined
