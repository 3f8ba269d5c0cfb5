"""`os-sdlc start`."""

import os
from collections.abc import Sequence
from typing import Any

from os_sdlc.api.replies import Backlog, Started
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import argument, command, flag, given, option, switch
from os_sdlc.cli.output import report
from os_sdlc.client import Client
from os_sdlc.model import DEFAULT_MAP
from os_sdlc.system.inputs import piped_in, read_stdin
from os_sdlc.text import MIB, printable
from os_sdlc.views.wording import counted, headline

_MAX_BACKLOG_BYTES = 64 * MIB
_LISTED_TASKS = 50
_FINISHED = ("done", "closed", "cancelled", "archived", "deleted")


@command(
    argument("[TASK]", "task", required=False),
    option("--file", "PATH", "The task's file; - is stdin.", completes="files"),
    option(
        "--backlog",
        "FILE",
        "Start every task of a Markdown, YAML, JSON or CSV file, or of a folder; - is stdin.",
        completes="files",
    ),
    option("--issues", "LABEL", "Start every open issue on GitHub that has this label."),
    flag("--dry-run", "With one of those two: say what would start, and start nothing."),
    option(
        "--follow-up",
        "ID",
        "Start one that `report` lists, with its task's map and vars. TASK rewords it.",
        convert=parameters.an_id,
        completes="follow-ups",
    ),
    option("--map", "M", f"A map's name or path.  [default: {DEFAULT_MAP}]", completes="maps"),
    parameters.SET,
    option(
        "--after",
        "A,B",
        "Wait until these ids or keys are complete.",
        many=True,
        completes="predecessors",
    ),
    option(
        "--priority",
        "N",
        "Higher goes first.  [default: 0]",
        convert=parameters.whole_number(),
    ),
    option("--key", "K", "A name for it. Starting that again changes nothing."),
    option("--dir", "D", "Work there, and not in this checkout.", completes="files"),
    switch("--worktree", "Work on a new branch, in a worktree of its own."),
    option(
        "--base",
        "REF",
        "Where the worktree starts and lands.  [default: this branch]",
        completes="branches",
    ),
    option("--branch", "NAME", "The worktree's branch."),
    option("--prepare", "CMD", "A command that makes the worktree ready, such as `uv sync`."),
    examples=(
        "start 'Add CSV export' --set check='pytest -q'",
        "start --file bug.md --map bugfix --worktree",
        "start --backlog tasks.md --map ship",
    ),
)
def start(
    client: Client,
    task: str | None,
    file: str | None,
    backlog: str | None,
    issues: str | None,
    vars: Sequence[tuple[str, str]],
    as_json: bool,
    **flags: Any,
) -> None:
    """Start a task, or a backlog of them, on its way through a map.

    The settings can change the defaults: `os-sdlc doctor` shows them.
    """
    flags = given(**flags, vars=dict(vars))
    if issues is not None:
        queued = client.start(
            issues=issues, **flags, **given(task=task, file=file, backlog=backlog)
        )
        report(as_json, queued, _backlog_text(client, queued, "issue #"))
        return
    if backlog is not None:
        content = (
            read_stdin(_MAX_BACKLOG_BYTES, "backlog", patient=True) if backlog == "-" else backlog
        )
        flags |= {"task": task, "file": file}
        queued = client.start(backlog=content, **flags)
        report(as_json, queued, _backlog_text(client, queued))
        return
    if task is None and file == "-":
        task, file = piped_in("task", patient=True), None
    started = client.start(task, file=file, **flags)
    report(as_json, started, _headline(started) + wording.how_to_go_on(client, started))


def _headline(started: Started) -> str:
    if not started["created"]:
        taken = f"the key {started['key']} is taken"
        return f"This changed nothing: {taken}. {wording.where_it_stands(started)}"
    branch = f", on the branch {started['branch']}" if started["branch"] else ""
    subject = f"task {started['implementation_id']} ({started['map']})"
    return f"Started {subject} in {started['directory']}{branch}."


def _skipped_lines(backlog: Backlog, counted_in: str) -> list[str]:
    """All are counted. Those that a person may have wanted started are named too."""
    if not (counts := backlog["skipped_counts"]):
        return []
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    lines = [f"Skipped {sum(counts.values()):,}: {kinds}."]
    named = [each for each in backlog["skipped"] if each["reason"] not in _FINISHED]
    for each in named[:_LISTED_TASKS]:
        place = os.path.basename(each.get("file", "")) or f"{counted_in}{each['line']}"
        lines.append(printable(f"      {place}: {headline(each['task'])}, {each['reason']}"))
    if len(named) > _LISTED_TASKS:
        lines.append("      and more, which --json lists")
    return lines


def _backlog_text(client: Client, backlog: Backlog, counted_in: str = "line ") -> str:
    new = [each for each in backlog["implementations"] if each["created"]]
    known = len(backlog["implementations"]) - len(new)
    lines = [
        f"{each['implementation_id'] or 'new':>4}  {headline(each['task'])}"
        for each in new[:_LISTED_TASKS]
    ]
    if len(new) > _LISTED_TASKS:
        lines.append(f"      and {len(new) - _LISTED_TASKS:,} more")
    lines += _skipped_lines(backlog, counted_in)
    verb = "Would start" if backlog["dry_run"] else "Started"
    before = f"; {known:,} had been started before" if known else ""
    lines.append(f"{verb} {counted(len(new), 'task')}{before}.")
    if new and not backlog["dry_run"]:
        jobs = () if "jobs" in client.settings().sources else ("--jobs", 4)
        ask, run = client.command("next-step"), client.command("run", *jobs)
        lines.append(f"An orchestrator goes on with `{ask}`; or run them unattended: {run}")
    return "\n".join(lines)
