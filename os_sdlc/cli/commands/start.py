"""`os-sdlc start`."""

from collections.abc import Sequence

from os_sdlc.api.client import Client
from os_sdlc.cli import wording
from os_sdlc.cli.declaring import argument, command, flag, option
from os_sdlc.cli.output import report
from os_sdlc.model import DEFAULT_MAP
from os_sdlc.system.inputs import piped_in


def _pair(typed: str) -> tuple[str, str]:
    name, equals, value = typed.partition("=")
    if not equals:
        raise ValueError(f"'{typed}' is not NAME=VALUE.")
    return name.strip(), value


@command(
    argument("[TASK]", "task", required=False),
    option("--file", "PATH", "The task's file; - is stdin.", completes="files"),
    option("--map", "M", "A map's name or path.", default=DEFAULT_MAP, completes="maps"),
    option("--set", "K=V", "Set a var of the map.", name="vars", convert=_pair, many=True),
    option("--dir", "D", "Work there, and not in this checkout.", completes="files"),
    flag("--worktree", "Work on a new branch, in a worktree of its own."),
    examples=(
        "start 'Add CSV export' --set check='pytest -q'",
        "start --file bug.md --map bugfix --worktree",
    ),
)
def start(
    client: Client,
    task: str | None,
    file: str | None,
    map: str,
    vars: Sequence[tuple[str, str]],
    dir: str | None,
    worktree: bool,
    as_json: bool,
) -> None:
    """Start a task on its way through a map."""
    if task is None and file == "-":
        task, file = piped_in("task", patient=True), None
    started = client.start(task, file=file, map=map, vars=dict(vars), dir=dir, worktree=worktree)
    branch = f", on the branch {started['branch']}" if started["branch"] else ""
    subject = f"implementation {started['implementation_id']} ({started['map']})"
    headline = f"Started {subject} in {started['directory']}{branch}."
    report(as_json, started, headline + wording.how_to_go_on(client, started))
