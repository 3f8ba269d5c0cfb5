"""A task's page, and the parts that it fetches by itself: its diff's files, and its log."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from functools import lru_cache
from itertools import groupby, takewhile
from typing import NamedTuple

from flask import Flask, abort, render_template, request

from os_sdlc.api.landing import Change
from os_sdlc.api.web_page import Edge, Journey
from os_sdlc.client import Client
from os_sdlc.errors import Problem
from os_sdlc.model import PASS, EventKind, Json, Worker
from os_sdlc.model.replies import EntryKind, LogEntry
from os_sdlc.model.rows import DispatchRow, EventRow, History
from os_sdlc.views import wording
from os_sdlc.web import diffs, layout

LOG_BYTES = 16 * 1024
_PREPARED = ("prepare", PASS)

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


def add_task_pages(app: Flask, client: Client) -> None:
    quiet = Client(client.db)  # a diff's warnings would come at every refresh

    @app.get("/implementations/<int:id>")
    def task_page(id: int) -> str:
        history, travelled = client.implementation_status(id), client.journey(id)
        # In a person's own checkout the changes may be anyone's, so none are shown.
        change, trouble = _change_of(quiet, history) if travelled.worktree_owner else (None, None)
        shown = None if REFRESH_HEADER in request.headers else change
        return render_template(
            "task.html",
            it=history,
            journey=travelled,
            ways=client.ways([id])[id],
            change=change,
            change_trouble=trouble,
            shown=shown,
            files=diffs.files_of(shown) if shown else [],
            rounds=[each for each in history["dispatches"] if _has_judged(each, travelled)],
            unread_notes=_unread_notes(history),
            around=client.surroundings([history]),
            next_id=client.next_to_land(id),
            picture=layout.lay_out(travelled),
            trail=trail_of(history, travelled),
            entries=journal_entries(client, history),
            now=client.now,
        )

    @app.get("/implementations/<int:id>/change")
    def size_of_the_change(id: int) -> Json:
        """And whether it is still the version that the browser has read."""
        whole, read = quiet.change(id), request.args.get("since")
        new = quiet.change(id, read) if read and read != whole.version else None
        return {
            "version": whole.version,
            "tree": whole.tree,
            "html": render_template("change.html", files=whole.files),
            "has_changed": bool(new and (new.files or not new.since)),
        }

    @app.get("/implementations/<int:id>/diff")
    def diff(id: int) -> Json:
        """What is new since a version, unless that is nothing, or the `whole` is asked for."""
        new = quiet.change(id, request.args.get("since"))
        is_whole = "whole" in request.args or not new.files
        shown = quiet.change(id) if is_whole and new.since else new
        files = diffs.files_of(shown)
        return {"html": render_template("diff.html", id=id, shown=shown, files=files, new=new)}

    @lru_cache(maxsize=4)
    def files_in(id: int, version: str, since: str | None) -> list[diffs.File]:
        if (change := quiet.change(id, since)).version != version:
            abort(409)
        return diffs.files_of(change)

    @app.get("/implementations/<int:id>/diff/<version>/<int:number>")
    def file_of_a_diff(id: int, version: str, number: int) -> Json:
        if number >= len(files := files_in(id, version, request.args.get("since") or None)):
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


def _change_of(client: Client, task: History) -> tuple[Change | None, Problem | None]:
    if task["directory_planned"]:
        return None, None
    try:
        return client.change(task["implementation_id"]), None
    except Problem as problem:
        return None, problem


def _has_judged(dispatch: DispatchRow, journey: Journey) -> bool:
    """Whether it is a review or a check that has ended."""
    if dispatch["worker"] == Worker.COMMAND:
        return bool(dispatch["content"]) and (dispatch["kind"], dispatch["verdict"]) != _PREPARED
    return dispatch["node"] in journey.reviewers and dispatch["settled_at"] is not None


def _unread_notes(task: History) -> list[str]:
    """What a person told a task that then ended, before any agent of it was given that."""
    if task["current_node"] or task["children"]:
        return []
    since = takewhile(lambda each: each["kind"] != EventKind.DELIVERED, task["events"][::-1])
    return [each["content"] or "" for each in since if each["kind"] == EventKind.TOLD][::-1]


def _joined(entries: Iterable[LogEntry]) -> list[LogEntry]:
    """A check's lines become one entry: a browser is slow with a hundred thousand elements."""
    joined: list[LogEntry] = []
    for (kind, *_), run in groupby(entries, lambda each: (each["kind"], each["dispatch_id"])):
        alike = list(run)
        if kind == EntryKind.OUTPUT:
            alike = [{**alike[0], "text": "\n".join(each["text"] for each in alike)}]
        joined += alike
    return joined
