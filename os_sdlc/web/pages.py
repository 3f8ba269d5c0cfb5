"""The pages, and the rules that every response follows."""

import os

from flask import Flask, Response, render_template, request
from jinja2 import StrictUndefined
from markupsafe import Markup
from werkzeug.exceptions import HTTPException, NotFound

from os_sdlc.api.client import Client
from os_sdlc.api.context import Context
from os_sdlc.api.pages import journey
from os_sdlc.errors import Problem, as_problem
from os_sdlc.model import ImplementationState
from os_sdlc.model.phrases import size_of
from os_sdlc.model.rows import RECENTLY_FINISHED
from os_sdlc.text import duration, one_line, printable
from os_sdlc.views import sections, wording
from os_sdlc.web import journal, layout, trail

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def site(client: Client) -> Flask:
    context = client.context
    app = _application(context)

    @app.get("/")
    def board_page() -> str:
        everything = "all" in request.args
        found = client.status(all=everything)
        if not any(found.values()):
            return render_template("empty.html")
        states = {
            row["implementation_id"]: row["implementation_state"]
            for row in found["implementations"]
            if not row["parent_id"]
        }
        ends = [state for state in states.values() if state != ImplementationState.ACTIVE]
        return render_template(
            "board.html",
            headed=sections.sections(found["implementations"]),
            ends=ends,
            repositories=wording.repository_names(found["implementations"], context.location.home),
            gates=found["gates"],
            ledger_paused=found["ledger_paused"],
            everything=everything,
            more=not everything and len(ends) == RECENTLY_FINISHED,
            now=context.now,
        )

    @app.get("/implementations/<int:id>")
    def implementation_page(id: int) -> str:
        history, travelled = client.implementation_status(id), journey(context, id)
        return render_template(
            "implementation.html",
            it=history,
            picture=layout.lay_out(travelled),
            trail=trail.trail_of(history, travelled),
            entries=journal.entries(context, history),
            now=context.now,
        )

    @app.errorhandler(Exception)
    def problem_page(error: Exception) -> HTTPException | tuple[str, int]:
        if isinstance(error, NotFound):
            error = Problem("unknown_page", "there is no such page", "go back to the board")
        elif isinstance(error, HTTPException):
            return error  # not our page, which names the ledger: this may be for another host
        problem = as_problem(error)
        absent = problem.code in ("unknown_page", "unknown_implementation", "no_ledger")
        return render_template(
            "problem.html", problem=problem, absent=absent
        ), 404 if absent else 503

    return app


def _application(context: Context) -> Flask:
    app = Flask(__name__)
    # Any site can point its own name at 127.0.0.1, and would then be allowed to read the answers.
    app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1"]
    app.jinja_options = {
        "finalize": _as_text,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters.update(one_line=one_line, duration=duration)
    app.jinja_env.globals.update(
        sections=sections,
        wording=wording,
        size_of=size_of,
        here=context.location.home,
        command=context.command,
        ledger=str(context.location),
        project=os.path.basename(context.location.root),
    )

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _as_text(value: object) -> object:
    # Escaping stops markup, but not control characters, direction overrides or invalid Unicode.
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value).encode(errors="backslashreplace").decode()) if plain else value
