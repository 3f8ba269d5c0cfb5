"""Running as a host's hook. Exit 2 would block the host, so any trouble is one line and exit 1."""

import os

from os_sdlc.api.hosts import hook
from os_sdlc.cli.output import print_json, warn
from os_sdlc.errors import WrongUsage, as_problem
from os_sdlc.hosts import BARE_HOOKS, WITH_HOOKS
from os_sdlc.system.inputs import read_stdin
from os_sdlc.text import one_line

_MAX_PAYLOAD_BYTES = 32 * 1024 * 1024


def hook_from(arguments: list[str]) -> int:
    words = [
        word
        for each in arguments
        for word in (each.split("=", 1) if each.startswith("--db=") else [each])
    ]
    match words:
        case [command] if bare := BARE_HOOKS.get(command.replace("_", "-")):
            host, event = bare
            return run_hook(host, None, bare_event=event)
        case ["hook", host]:
            return run_hook(host, None)
        case ["hook", host, "--db", db] | ["hook", "--db", db, host] | ["--db", db, "hook", host]:
            return run_hook(host, db)
    hooks = " or ".join(f"`os-sdlc hook {name}`" for name in WITH_HOOKS)
    warn(f"os-sdlc hook: no such hook; use {hooks}")
    return 1


def run_hook(host: str, db: str | None, *, bare_event: str | None = None) -> int:
    try:
        output, complaint = hook(host, db, _read_payload, bare_event)
        if output:
            print_json(output)
    except Exception as error:
        problem = as_problem(error)
        complaint = f"{problem.message}; {problem.remedy}"
    if complaint:
        warn(one_line(f"os-sdlc hook: {complaint}", 1000))
    return 1 if complaint else 0


def _read_payload() -> bytes:
    return read_stdin(_MAX_PAYLOAD_BYTES, "hook payload", patient=False)


def run_in_place_of(command: str, db: str | None, *flags: object) -> int:
    """With no id and no flags, `subagent-start` and `subagent-stop` take a hook's payload."""
    if os.isatty(0) or any(value not in (None, False) for value in flags):
        raise WrongUsage("Missing argument 'ID'.")
    host, event = BARE_HOOKS[command]
    return run_hook(host, db, bare_event=event)
