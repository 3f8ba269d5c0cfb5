"""A task's page, and the parts that it fetches by itself: its diff's files, and its log."""

from collections.abc import Iterable
from contextlib import closing
from functools import lru_cache
from itertools import groupby

from flask import Flask, abort, render_template, request

from os_sdlc.api import logs
from os_sdlc.api.client import Client
from os_sdlc.api.replies import Diff
from os_sdlc.api.web_page import journey, next_to_land, surroundings
from os_sdlc.errors import Problem
from os_sdlc.model import Json, Worker
from os_sdlc.model.log_rows import EntryKind, LogEntry
from os_sdlc.model.rows import DispatchRow, History
from os_sdlc.web import diffs, journal, layout, offers, trail
from os_sdlc.web.landings import Landings

# A page that only brings itself up to date keeps the diff that it has.
REFRESH_HEADER = "X-Os-Sdlc-Refresh"


def add_task_pages(app: Flask, client: Client, landings: Landings) -> None:
    context = client.context
    quiet = Client(context.db)  # a diff's warnings would come at every refresh

    @app.get("/implementations/<int:id>")
    def task_page(id: int) -> str:
        history, travelled = client.implementation_status(id), journey(context, id)
        # In a person's own checkout the changes may be anyone's, so none are shown.
        diff, trouble = _diff_of(quiet, history) if travelled.worktree_owner else (None, None)
        is_a_refresh = REFRESH_HEADER in request.headers
        landings.forget_if_moved_on(id, offers.latest_id(history["dispatches"]))
        latest = list({each["node"]: each for each in history["dispatches"]}.values())
        writers = [
            each["node"] for each in history["dispatches"] if each["node"] in travelled.writers
        ]
        return render_template(
            "implementation.html",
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
            around=surroundings(context, [history]),
            next_id=next_to_land(context, id),
            landing=landings.latest.get(id),
            picture=layout.lay_out(travelled),
            trail=trail.trail_of(history, travelled),
            entries=journal.entries(context, history),
            now=context.now,
        )

    @app.get("/implementations/<int:id>/change")
    def change(id: int) -> Json:
        """For the board, which asks once for each task that it offers to land."""
        diff = quiet.diff(id)
        words = render_template("change.html", files=diff["files"])
        return {"tree": diff["tree"], "html": words, "has_check": bool(journey(context, id).check)}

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
        with closing(logs.pages(context, id, after=after, following=True)) as pages:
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
