"""The pages, and the rules that every response follows."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime

from flask import Flask, Response, render_template, request
from jinja2 import StrictUndefined
from markupsafe import Markup
from werkzeug.exceptions import HTTPException, NotFound

from os_sdlc.errors import Problem
from os_sdlc.ledger import implementations, maps
from os_sdlc.ledger.connection import Ledger, storable
from os_sdlc.ledger.location import Location
from os_sdlc.text import duration, one_line, printable
from os_sdlc.views import wording
from os_sdlc.views.board import RECENTLY_FINISHED, board
from os_sdlc.views.history import history
from os_sdlc.web import journal, layout, trail

Opener = Callable[[], AbstractContextManager[tuple[Ledger, datetime]]]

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


def site(location: Location, opened: Opener, explain: Callable[[Exception], Problem]) -> Flask:
    """`opened` opens the ledger and sweeps it, once for each request."""
    app = _application(location)

    @app.get("/")
    def board_page() -> str:
        if not location.exists():
            return render_template("empty.html")
        everything = "all" in request.args
        with opened() as (ledger, now), ledger.reading() as tx:
            found = board(tx, now, everything=everything)
        if not any(found.values()):
            return render_template("empty.html")
        sections = wording.sections(found["implementations"])
        more = not everything and len(sections.get(wording.FINISHED, ())) == RECENTLY_FINISHED
        return render_template(
            "board.html", sections=sections, gates=found["gates"], more=more, now=now
        )

    @app.get("/implementations/<int:id>")
    def implementation_page(id: int) -> str:
        with opened() as (ledger, now), ledger.reading() as tx:
            found = history(tx, id, now)
            map = maps.of(tx, implementations.get(tx, id))
        return render_template(
            "implementation.html",
            it=found,
            picture=layout.lay_out(map),
            trail=trail.trail_of(found),
            entries=journal.entries(found, logs_are_here=found["machine"] == location.machine),
            now=now,
        )

    @app.errorhandler(Exception)
    def problem_page(error: Exception) -> HTTPException | tuple[str, int]:
        if isinstance(error, NotFound):
            error = Problem("unknown_page", "there is no such page", "go back to the board")
        elif isinstance(error, HTTPException):
            return error  # bare: a request for another host must learn nothing of the ledger
        problem = explain(error)
        absent = problem.code in ("unknown_page", "unknown_implementation", "no_ledger")
        return render_template(
            "problem.html", problem=problem, absent=absent
        ), 404 if absent else 503

    return app


def _application(location: Location) -> Flask:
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
        wording=wording,
        command=location.command,
        ledger=str(location),
        project=os.path.basename(location.root),
    )

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _as_text(value: object) -> object:
    # Escaping stops markup, but not control characters or direction overrides.
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(storable(str(value))) if plain else value
