"""The commands that carry work out: `run` and `gate`."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import Terminal, argument, command, flag, option, switch
from os_sdlc.cli.output import print_json, report, say, warn
from os_sdlc.cli.screens.run import Progress
from os_sdlc.client import Client
from os_sdlc.errors import WrongUsage
from os_sdlc.hosts import BUILT_IN
from os_sdlc.hosts import DEFAULT as DEFAULT_HOST
from os_sdlc.model import PASS, Action, State
from os_sdlc.model.rows import GateRow, RunSummary
from os_sdlc.system.logs import tail_of
from os_sdlc.text import one_line

ALL_COMPLETE, SOME_FAILED, SOME_WAIT, INTERRUPTED = 0, 1, 3, 130

_SHOWN_LINES = 30
_STDERR = 2


@command(
    parameters.tasks("[IMPL]... [-- HOST_ARGS]"),
    option(
        "--jobs",
        "N",
        "How many tasks to drive at once.  [default: 1]",
        convert=parameters.whole_number(1),
    ),
    switch("--share-directory", "Let several tasks work in one checkout at once."),
    switch("--wait-for-limit", "Wait for a usage limit to reset, and go on in the same sessions."),
    option("--max-wait", "PERIOD", "The longest that a dispatch waits for that.  [default: 12h]"),
    flag("--watch", "Stay, and take new tasks and answers as they come. It waits for limits too."),
    option(
        "--issues",
        "LABEL",
        "First start the open issues with this label; with --watch, as they come.",
    ),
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
    switch("--allow-all", "Let agents do anything."),
    option(
        "--host",
        "NAME",
        f"For nodes that name none: {', '.join(BUILT_IN)}.  [default: {DEFAULT_HOST}]",
    ),
    option(
        "--fallback",
        "HOST",
        "Give new steps to this host while that one is held, as at a usage limit. Repeatable.",
        many=True,
    ),
    option("--acp-command", "CMD", "What starts another agent that speaks the protocol ACP."),
    option("--agent-command", "CMD", "A shell command to play every agent."),
    *(option(f"--{name}-args", "ARGS", f"For {name} only.") for name in BUILT_IN),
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
        f"run 3 --host {list(BUILT_IN)[1]}",
        f"run --jobs 4 --wait-for-limit --fallback {list(BUILT_IN)[1]}",
        "run --agent-command ./my-agent.sh",
    ),
    after_dashes="host_args",
)
def run(
    client: Client,
    ids: Sequence[int],
    jobs: int | None,
    dispatch: int | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Drive tasks with headless agents, until none can move.

    The settings can change the defaults: `os-sdlc doctor` shows them.
    HOST_ARGS go to the host that --host names; with --dispatch, to that dispatch's host.
    Exit 0: all are complete. 1: some failed, or a limit stopped the run. 3: none failed, and some
    are paused or wait for a person.
    """
    client.report_to(progress := Progress(warn) if as_json else Progress(say, client))
    if dispatch:
        reply = client.run(*ids, dispatch=dispatch, **options)
        report(as_json, reply, wording.outcome_and_next(reply))
        return 0 if reply["state"] == State.COMPLETE else 1
    with progress.live(client) if sys.stdout.isatty() and not as_json else nullcontext():
        summary = client.run(*ids, jobs=jobs, **options)
    if as_json:
        print_json(summary)
    else:
        _say_how_it_ended(client, summary, progress)
    return INTERRUPTED if progress.interrupted else _exit_status(summary)


def _say_how_it_ended(client: Client, summary: RunSummary, progress: Progress) -> None:
    if summary["implementations"]:
        say("")
        progress.show_the_report()
    elif not summary["stopped"]:
        say("No task is active." if client.has_ledger() else wording.NOTHING_YET)
    if stopped := summary["stopped"]:
        go_on = " && ".join(filter(None, (summary["resume"], client.command("run"))))
        say(f"\nStopped early: {stopped}\nTo go on, with the same flags: {go_on}")


def _exit_status(summary: RunSummary) -> int:
    """How a task did is for the task to say, and not for its children."""
    rows = summary["implementations"]
    ids = {row["implementation_id"] for row in rows}
    actions = {row["action"] for row in rows if row["parent_id"] not in ids}
    if actions <= {Action.COMPLETE}:
        return ALL_COMPLETE
    failed = summary["stopped"] or actions & {Action.FAILED, Action.CANCELLED}
    return SOME_FAILED if failed else SOME_WAIT


class _Echo(Terminal):
    def __init__(self, *, all_to_stderr: bool) -> None:
        self._all_to_stderr = all_to_stderr

    def show(self, stream: int, output: bytes) -> None:
        with suppress(OSError):  # the check goes on if its reader has gone
            while output:
                output = output[os.write(_STDERR if self._all_to_stderr else stream, output) :]


@command(
    argument("[-- CMD... | GATE...]", "words", required=False, many=True),
    option(
        "--dispatch",
        "ID",
        "Run a command node, and settle it.",
        convert=parameters.an_id,
        many=True,
        completes="command dispatches",
    ),
    flag("--wait", "Block until the GATEs end; by default, those running here."),
    examples=("gate -- make test", "gate --dispatch 8", "gate --wait"),
)
def gate(
    client: Client, words: Sequence[str], dispatch: Sequence[int], wait: bool, as_json: bool
) -> int:
    """Run a long check in one of the machine's slots.

    While it runs, the agent that started it can't end its turn.
    """
    # `setup` approves two forms by their prefix, so nothing may turn them into the third.
    if len(dispatch) > 1 or bool(dispatch) == (wait or bool(words)):
        raise WrongUsage("Give exactly one of: -- CMD..., --dispatch ID, --wait [GATE...].")
    if dispatch:
        return _run_node(client, dispatch[0], as_json)
    if wait:
        return _wait(client, words, as_json)
    client.report_to(_Echo(all_to_stderr=as_json))
    checked = client.gate(*words)
    if as_json:
        print_json(checked)
    return checked["exit_status"]


def _run_node(client: Client, dispatch_id: int, as_json: bool) -> int:
    # An orchestrator would pay for every line, so only a person at a terminal gets them all.
    if watched := sys.stderr.isatty():
        client.report_to(_Echo(all_to_stderr=True))
    reply, shown = client.gate(dispatch=dispatch_id), []
    passed = reply["verdict"] == PASS
    if not (watched or as_json):
        kept = client.handoff(dispatch_id)
        lines = (kept["content"] or kept["late_content"] or "").splitlines()
        shown = lines[-1 if passed else -_SHOWN_LINES :]
    report(as_json, reply, "\n".join([*shown, "", wording.outcome_and_next(reply)]).lstrip("\n"))
    return 0 if passed else 1


def _wait(client: Client, words: Sequence[str], as_json: bool) -> int:
    try:
        ids = list(map(parameters.an_id, words))
    except ValueError as error:
        raise WrongUsage(f"--wait takes the ids of gates: {error}") from None
    reply = client.gate(*ids, wait=True)
    blocks = list(map(_ending, reply["gates"])) or ["No gate is running in this checkout."]
    if reply["latest"]:
        blocks.append(f"The latest one has ended. {_ending(reply['latest'])}")
    report(as_json, reply, "\n".join(blocks))
    return 0 if all(each["exit_status"] == 0 for each in reply["gates"]) else 1


def _ending(ended: GateRow) -> str:
    how = {"passed": "passed", "stopped": "was stopped, or died"}
    words = how.get(ended["gate_state"], f"failed with exit {ended['exit_status']}")
    output = [] if ended["exit_status"] == 0 else tail_of(ended["log"]).splitlines()[-_SHOWN_LINES:]
    lines = [f"Gate {ended['gate_id']} {words}: {one_line(ended['command'])}", *output]
    return "\n  ".join([*lines, f"log: {ended['log']}"])
