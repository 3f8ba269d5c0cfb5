"""The Flask application, the rules that every response follows, and who may read."""

import re
from functools import partial
from hmac import compare_digest

from flask import Flask, Response, render_template, request
from jinja2 import StrictUndefined
from markupsafe import Markup
from werkzeug.exceptions import HTTPException, NotFound

from os_sdlc.client import Client
from os_sdlc.errors import Problem, as_problem
from os_sdlc.model import Json
from os_sdlc.model.phrases import not_landed_in_words, size_of, tasks_in_words
from os_sdlc.text import NAMES_A_FAILURE, duration, end_of, one_line, printable
from os_sdlc.views import board_rules, report_words, wording
from os_sdlc.web import offers

# Never a cookie: a browser would send that to an agent's server on another port too.
SECRET_HEADER = "X-Os-Sdlc-Secret"

NOT_UTF_8 = re.compile("[\udc80-\udcff]")  # as Python holds such a byte

_FIELDS = {
    r"--set check=VALUE": "it under “Check”",
    r"(, or add)?( --set \S+=VALUE)+": "",
    r"leave out --set": "leave “Check” empty",
    r"leave out --worktree": "clear “In a worktree”",
    r"give --base one of": "check out one of",
    r"--worktree\b": "“In a worktree”",
    r"--after\b": "“After”",
    r"--priority\b": "“Priority”",
    r"--check\b": "“Check”",
    r"--base\b": "“The base branch”",
    r"--grep\b": "The search",
    r"--state\b": "The state",
    r"--since\b": "The period",
}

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
    app.jinja_env.filters.update(
        one_line=one_line, end_of=end_of, duration=duration, around_the_failure=_around_the_failure
    )
    app.jinja_env.globals.update(
        rules=board_rules,
        wording=wording,
        report_words=report_words,
        offers=offers,
        size_of=size_of,
        not_landed_in_words=not_landed_in_words,
        tasks_in_words=tasks_in_words,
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
        problem = in_the_pages_words(as_problem(error))
        absent = problem.code in ("unknown_page", "unknown_implementation", "no_ledger", "usage")
        page = render_template("problem.html", problem=problem, absent=absent)
        return page, 404 if absent else 503

    return app


def as_text(text: str) -> str:
    # Escaping stops markup, but not control characters, direction overrides or invalid Unicode.
    if text.isprintable():
        return text
    text = NOT_UTF_8.sub(lambda found: _as_latin_1(ord(found[0]) - 0xDC00), text)
    return printable(text.encode(errors="backslashreplace").decode())


def _as_latin_1(byte: int) -> str:
    return bytes([byte]).decode("cp1252", errors="replace")  # Latin-1, as Windows saves it


def naming_fields(words: str) -> str:
    """A person at a form has fields, and no flags. A command in backticks stays as it is."""
    for flag, field in _FIELDS.items():
        words = re.sub(rf"(`[^`]*`|os-sdlc .*)|{flag}", partial(_unless_a_command, field), words)
    return words


def _unless_a_command(field: str, found: re.Match[str]) -> str:
    return found[1] or field


def in_the_pages_words(problem: Problem) -> Problem:
    return Problem(problem.code, naming_fields(problem.message), naming_fields(problem.remedy))


def _around_the_failure(output: str) -> tuple[str, str, str]:
    """The first line that names a failure, or else the last, with what is before and after it."""
    lines, names_one = output.split("\n"), re.compile(NAMES_A_FAILURE).search
    named = (at for at, line in enumerate(lines) if names_one(line) and not line.startswith("$ "))
    at = next(named, len(lines) - 1)
    before, after = lines[:at], lines[at + 1 :]
    return "\n".join([*before, ""]), lines[at], "\n".join(["", *after])


def _finalized(value: object) -> object:
    return as_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value
