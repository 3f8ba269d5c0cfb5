"""What holds for every command."""

import os
import socket

import click
import pytest

from os_sdlc import __version__
from os_sdlc.cli.app import app

CONTEXT = click.Context(app)
COMMANDS = app.list_commands(CONTEXT)
OPEN_NO_LEDGER = {"validate", "graph", "schema", "simulate", "probe", "demo"}

# Each is run against a ledger whose dispatch 1 is overdue, and names only the other, if any.
LINES = {
    "start": ["Task"],
    "answer": [2, "redo"],
    "extend": [2, 5],
    "tell": [2, "Hurry."],
    "logs": [2],
    "diff": [2],
    "land": [2],
    "revert": [2],
    "cancel": [2],
    "resume": [2],
    "release": [2],
    "run": [2, "--agent-command", "true"],
    "implementation-status": [2],
    "next-step": [2],
    "subagent-start": [2],
    "subagent-stop": [2],
    "brief": [2],
    "handoff": [2],
    "hook": ["codex"],
    "gate": ["--", "true"],
    "setup": ["claude"],
}


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - OPEN_NO_LEDGER - {"mcp"}))
def test_every_entry_point_reaps(project, command):
    project.begin()
    project.ok("extend", project.begin(), 60)
    project.advance(minutes=21)
    with socket.create_server(("127.0.0.1", 0)) as taken:  # so that `web` returns
        line = ["--port", taken.getsockname()[1]] if command == "web" else LINES.get(command, [])
        project.run(command, *line, stdin='{"hook_event_name": "Unknown"}')
    stored = project.sql("SELECT reason, settled_by FROM dispatches WHERE id = 1")
    assert stored == [("deadline_exceeded", "reaper")]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example_and_only_ledger_commands_take_db(project, command):
    result = project.run(command, "--help")
    assert f"    os-sdlc {command}" in result.out.partition("Example:")[2]
    assert ("--db" in result.out) == (command not in OPEN_NO_LEDGER)


def test_the_three_names_are_one_program(project):
    names = ("os-sdlc", "os-sdlc-runner", "python -m os_sdlc")
    assert {project.paste(f"{name} --version").out for name in names} == {
        f"os-sdlc {__version__}\n"
    }


@pytest.mark.parametrize(
    "line",
    [
        "nonsense",
        "start",
        "start Task --dry-run",
        "start Task --set check",
        "subagent-stop --verdict done",
        "subagent-stop 1 --content a --file b",
        "subagent-stop seven",
        "subagent-start --agent-id a",
        "extend 1 nan",
        "resume 1 --at a --accept 1",
        "gate",
        "gate --dispatch 1 -- true",
        "gate --dispatch 1 --wait",
        "gate --wait -- touch x",
        "run --host codex --agent-command true",
        "status --watch --json",
    ],
)
def test_a_usage_error_exits_2_and_changes_nothing(project, line):
    project.begin()
    result = project.run(*line.split())
    assert (result.status, result.out, project.ending(1)) == (2, "", "running")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("subagent-stop ", ["3"]),
        ("subagent-stop 3 --verdict ", ["done", "again", "question", "error"]),
        ("answer ", ["2"]),
        ("answer 2 a", ["abandon"]),
        ("cancel ", ["1", "2"]),
        ("resume 1 --at ", ["work", "triage"]),
        ("start x --map b", ["bugfix"]),
    ],
)
def test_the_shell_completes_ids_and_verdicts(project, line, offered):
    project.stop(project.begin(), "error")
    project.begin()
    asking = {"COMP_WORDS": f"os-sdlc {line}", "COMP_CWORD": str(len(line.split(" ")))}
    result = project.call(env={"_OS_SDLC_COMPLETE": "bash_complete", **asking})
    assert [each.removeprefix("plain,") for each in result.out.split()] == offered


@pytest.mark.parametrize(
    ("redirect", "status"), [(">&-", 0), ("2>&-", 0), ("<&-", 0), (">/dev/full", 1)]
)
def test_a_closed_or_full_stream_gives_no_traceback(project, redirect, status):
    project.begin()
    result = project.paste(f"os-sdlc subagent-stop 1 --verdict done --content x --json {redirect}")
    assert (result.status, "Traceback" in result.err, project.ending(1)) == (status, False, "done")


def test_a_deleted_or_unstorable_directory_is_named(project):
    deleted = project.paste("mkdir gone && cd gone && rmdir ../gone && os-sdlc status --json")
    assert "no longer exists" in deleted.json["error"]["message"]
    os.mkdir(b"caf\xe9")
    assert (
        "not UTF-8" in project.error("start", "Task", "--dir", os.fsdecode(b"caf\xe9"))["message"]
    )
