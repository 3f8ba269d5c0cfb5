"""`os-sdlc run`."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

from os_sdlc.api.client import Client
from os_sdlc.api.hosts import DEFAULT_HOST, HOST_NAMES
from os_sdlc.cheap_typing import TYPE_CHECKING, Any
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import command, flag, option
from os_sdlc.cli.output import report, say, warn
from os_sdlc.cli.screens.progress import Progress
from os_sdlc.cli.screens.run_summary import summary_text, top_rows
from os_sdlc.model import Action, State

if TYPE_CHECKING:
    from os_sdlc.model.rows import RunSummary

ALL_COMPLETE, SOME_FAILED, SOME_WAIT, INTERRUPTED = 0, 1, 3, 130


@command(
    parameters.implementations("[IMPL]... [-- HOST_ARGS]"),
    option(
        "--jobs",
        "N",
        "How many implementations to drive at once.",
        convert=parameters.whole_number(1),
        default=1,
    ),
    flag("--wait-for-limit", "Wait for a usage limit to reset, and go on in the same sessions."),
    option("--max-wait", "PERIOD", "The longest that a dispatch waits for that.  [default: 12h]"),
    flag("--watch", "Stay, and take new tasks and answers as they come. It waits for limits too."),
    option(
        "--max-cost",
        "USD",
        "Start no more agents once this run has spent that much.",
        convert=parameters.number,
    ),
    option(
        "--allow",
        "CMD",
        "Let agents run exactly this command; with a last ' *', with arguments too.",
        many=True,
    ),
    flag("--allow-all", "Let agents do anything."),
    option(
        "--host",
        "NAME",
        f"For nodes that name none: {', '.join(HOST_NAMES)}.  [default: {DEFAULT_HOST}]",
    ),
    option("--acp-command", "CMD", "What starts another agent that speaks the protocol ACP."),
    option("--agent-command", "CMD", "A shell command to play every agent."),
    *(option(f"--{name}-args", "ARGS", f"For {name} only.", default="") for name in HOST_NAMES),
    option(
        "--dispatch",
        "ID",
        "Run that one dispatch alone.",
        convert=parameters.an_id,
        completes="runnable dispatches",
    ),
    examples=(
        "run --jobs 4 --allow 'make test' -- --permission-mode acceptEdits",
        "run --jobs 4 --wait-for-limit --max-cost 20",
        f"run 3 --host {HOST_NAMES[1]}",
        "run --agent-command ./my-agent.sh",
    ),
    after_dashes="host_args",
)
def run(
    client: Client,
    ids: Sequence[int],
    jobs: int,
    dispatch: int | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Drive implementations with headless agents, until none can move.

    HOST_ARGS go to the host that --host names; with --dispatch, to that dispatch's host.
    Exit 0: all are complete. 1: some failed, or a limit stopped the run. 3: none failed, and some
    are paused or wait for a person.
    """
    progress = client.context.observer = Progress(warn if as_json else say)
    if dispatch:
        reply = client.run(*ids, dispatch=dispatch, **options)
        report(as_json, reply, wording.outcome_and_next(reply))
        return 0 if reply["state"] == State.COMPLETE else 1
    with progress.live(client) if sys.stdout.isatty() and not as_json else nullcontext():
        summary = client.run(*ids, jobs=jobs, **options)
    text = summary_text(summary, client.context.command)
    report(as_json, summary, text if client.context.location.exists() else wording.NOTHING_YET)
    return INTERRUPTED if progress.interrupted else _exit_status(summary)


def _exit_status(summary: "RunSummary") -> int:
    actions = {row["action"] for row in top_rows(summary)}
    if actions <= {Action.COMPLETE}:
        return ALL_COMPLETE
    failed = summary["stopped"] or actions & {Action.FAILED, Action.CANCELLED}
    return SOME_FAILED if failed else SOME_WAIT
