"""`hook`. Exit 2 would block the host, so whatever goes wrong here is one line and exit 1."""

import os

from os_sdlc.cli.output import as_problem, print_json, warn
from os_sdlc.errors import Problem
from os_sdlc.hosts.payload import MAX_BYTES, Payload
from os_sdlc.ledger.location import Location, locate
from os_sdlc.model import HOSTS
from os_sdlc.system.inputs import read_stdin
from os_sdlc.text import one_line

_BARE = {"subagent-start": "SubagentStart", "subagent-stop": "SubagentStop"}
_UPGRADE = "the payload has no background_tasks, so gates can't be guarded: upgrade Claude Code"


def hook_from(arguments: list[str]) -> int:
    words = [
        word
        for each in arguments
        for word in (each.split("=", 1) if each.startswith("--db=") else [each])
    ]
    match words:
        case [command] if event := _BARE.get(command.replace("_", "-")):
            return hook("claude", None, bare_event=event)
        case ["hook", host] if host in HOSTS:
            return hook(host, None)
        case (
            ["hook", host, "--db", db] | ["hook", "--db", db, host] | ["--db", db, "hook", host]
        ) if host in HOSTS:
            return hook(host, db)
    warn("os-sdlc hook: no such hook; use `os-sdlc hook claude` or `os-sdlc hook codex`")
    return 1


def hook(host: str, db: str | None, *, bare_event: str | None = None) -> int:
    try:
        return _handle(host, db, bare_event)
    except Exception as error:
        problem = as_problem(error)
        warn(one_line(f"os-sdlc hook: {problem.message}; {problem.remedy}", 1000))
        return 1


def _handle(host: str, db: str | None, bare_event: str | None) -> int:
    try:
        payload = Payload.parse(read_stdin(MAX_BYTES, "hook payload", patient=False))
        location = _ledger_near(db, payload.text("cwd") or ".")
    except Problem:
        if not _ledger_near(db, "."):
            return 0
        if bare_event:
            usage = "this needs a dispatch id, or a hook payload on stdin"
            raise Problem("bad_payload", usage, "see the ids: os-sdlc status") from None
        raise
    if not location:
        return 0
    from os_sdlc.hosts.hook import handle

    event = payload.fields.setdefault("hook_event_name", bare_event)
    if output := handle(host, payload, location):
        print_json(output)
    guarded = host == "claude" and event in ("Stop", "SubagentStop") and not bare_event
    if guarded and payload.fields.get("background_tasks") is None:
        warn(f"os-sdlc hook: {_UPGRADE}")
        return 1
    return 0


def _ledger_near(db: str | None, directory: str) -> Location | None:
    # An agent may have left the project for an implementation's own directory.
    places = filter(None, (directory, os.environ.get("CLAUDE_PROJECT_DIR")))
    return next((found for place in places if (found := locate(db, place)).exists()), None)
