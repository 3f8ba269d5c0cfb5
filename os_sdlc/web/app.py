"""The Flask application, the rules that every response follows, and who may read."""

from hmac import compare_digest

from flask import Flask, Response, render_template, request
from jinja2 import StrictUndefined
from markupsafe import Markup
from werkzeug.exceptions import HTTPException, NotFound

from os_sdlc.client import Client
from os_sdlc.errors import Problem, as_problem
from os_sdlc.model import Json
from os_sdlc.model.phrases import size_of
from os_sdlc.text import duration, one_line, printable
from os_sdlc.views import board_rules, wording
from os_sdlc.web import offers

# Never a cookie: a browser would send that to an agent's server on another port too.
SECRET_HEADER = "X-Os-Sdlc-Secret"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser may hide a POST's origin too
    "X-Content-Type-Options": "nosniff",
}


def _has_the_secret(secret: str) -> bool:
    return compare_digest(request.headers.get(SECRET_HEADER, "").encode(), secret.encode())


def forbidden() -> tuple[Json, int]:
    remedy = "open the address that `os-sdlc web` printed"
    return {"error": Problem("forbidden", "this browser may not act", remedy).as_json()}, 403


def _refusal() -> tuple[str | Json, int]:
    if request.method == "POST":
        return forbidden()
    return render_template("locked.html" if SECRET_HEADER in request.headers else "enter.html"), 403


def application(client: Client, secret: str, *, steers: bool) -> Flask:
    app = Flask(__name__)
    # Any site can point its own name at 127.0.0.1, and would then be allowed to read the answers.
    app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1"]
    app.jinja_options = {
        "finalize": _finalized,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters.update(one_line=one_line, duration=duration)
    app.jinja_env.globals.update(
        highlights=board_rules,
        sections=board_rules,
        wording=wording,
        offers=offers,
        size_of=size_of,
        steers=steers,
        here=client.repository,
        command=client.command,
        ledger=client.ledger_name,
        project=client.project_name,
    )

    @app.before_request
    def require_the_secret() -> tuple[str | Json, int] | None:
        # Every user of the machine can reach the port.
        return None if request.endpoint == "static" or _has_the_secret(secret) else _refusal()

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def problem_page(error: Exception) -> HTTPException | tuple[str | Json, int]:
        if not _has_the_secret(secret):  # as for a static file that is not there
            return _refusal()
        if isinstance(error, NotFound):
            error = Problem("unknown_page", "there is no such page", "go back to the board")
        elif isinstance(error, HTTPException):
            return error  # not our page, which names the ledger: this may be for another host
        problem = as_problem(error)
        absent = problem.code in ("unknown_page", "unknown_implementation", "no_ledger", "usage")
        page = render_template("problem.html", problem=problem, absent=absent)
        return page, 404 if absent else 503

    return app


def as_text(text: str) -> str:
    # Escaping stops markup, but not control characters, direction overrides or invalid Unicode.
    return (
        text if text.isprintable() else printable(text.encode(errors="backslashreplace").decode())
    )


def _finalized(value: object) -> object:
    return as_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value
