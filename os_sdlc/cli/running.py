"""`run`: the headless runner."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from functools import partial

import click

from os_sdlc.cli import completion
from os_sdlc.cli.declaring import ID, command, exclusive
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import report, say, warn
from os_sdlc.cli.parameters import implementations_argument
from os_sdlc.cli.replies import NOTHING_YET, settlement, settlement_text
from os_sdlc.cli.screens.progress import Progress
from os_sdlc.cli.screens.run_summary import summary_text
from os_sdlc.gates.supervision import steps_after
from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.location import locate
from os_sdlc.model import HOSTS, State, Worker
from os_sdlc.runner.driving import Driver
from os_sdlc.runner.launchers import Launcher
from os_sdlc.runner.loop import Run
from os_sdlc.runner.scribe import Scribe
from os_sdlc.runner.summary import INTERRUPTED, SOME_FAILED, Summary, summarise
from os_sdlc.runner.suspending import suspendable
from os_sdlc.system.processes import on_signals
from os_sdlc.workflow import callers
from os_sdlc.workflow.settling import node_of

_HOST_ARGUMENTS = "os_sdlc.host_arguments"


class _WithHostArguments(click.Command):
    """Click drops the `--` that tells ids from the host's arguments, so split there first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_HOST_ARGUMENTS] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])


def _words(context: click.Context, _: click.Parameter, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@command(
    "run --jobs 4 -- --permission-mode acceptEdits",
    "run 3 --host codex",
    "run --agent-command ./my-agent.sh",
    kind=_WithHostArguments,
)
@implementations_argument("[IMPL]... [-- HOST_ARGS]")
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    show_default=True,
    help="How many implementations to drive at once.",
)
@click.option(
    "--host", type=click.Choice(HOSTS), help="For nodes that name none.  [default: claude]"
)
@click.option("--agent-command", metavar="CMD", help="A shell command to play every agent.")
@click.option(
    "--claude-args", default="", metavar="ARGS", callback=_words, help="For Claude Code only."
)
@click.option("--codex-args", default="", metavar="ARGS", callback=_words, help="For Codex only.")
@click.option(
    "--dispatch",
    "dispatch_id",
    type=ID,
    metavar="ID",
    shell_complete=completion.open_dispatches(Worker.AGENT, Worker.COMMAND),
    help="Run that one dispatch alone.",
)
def run(
    implementation_ids: tuple[int, ...],
    jobs: int,
    host: str | None,
    agent_command: str | None,
    claude_args: list[str],
    codex_args: list[str],
    dispatch_id: int | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Drive implementations with headless agents, until none can move.

    HOST_ARGS go to the host that --host names; with --dispatch, to that dispatch's host.
    Exit 0: all are complete. 1: some failed. 3: none failed, and some wait for a person.
    """
    host_arguments = click.get_current_context().meta[_HOST_ARGUMENTS]
    exclusive(host=host, agent_command=agent_command)
    if dispatch_id and implementation_ids:
        raise click.UsageError("--dispatch takes no IMPL.")
    if agent_command is not None and (host_arguments or not agent_command.strip()):
        raise click.UsageError("--agent-command takes one whole command, in quotes.")
    if not (dispatch_id or implementation_ids or locate(db).exists()):
        report(as_json, Summary([], None, locate(db)).as_json(), NOTHING_YET)
        return 0
    arguments = {"claude": claude_args, "codex": codex_args}
    progress = Progress(partial(_write, as_json))
    with closing(Scribe()) as scribe, opened(db) as (ledger, _):
        _refuse_own_work(ledger, implementation_ids, dispatch_id)
        host = _host_of(ledger, dispatch_id) or host or "claude"
        arguments[host] += host_arguments
        driver = Driver(ledger, Launcher(host, agent_command, arguments), scribe, progress)
        with on_signals(lambda _: driver.interrupted.set()), suspendable(ledger):
            if dispatch_id:
                return _run_one(driver, dispatch_id, as_json)
            return _run_all(driver, Run(driver, implementation_ids, jobs), progress, as_json)


def _write(as_json: bool, line: str) -> None:
    with suppress(OSError):  # the work goes on if its reader has gone
        (warn if as_json else say)(line)


def _refuse_own_work(ledger: Ledger, ids: Sequence[int], dispatch_id: int | None) -> None:
    with ledger.reading() as tx:
        caller = callers.identify(tx, os.environ)
        ids = [dispatches.get(tx, dispatch_id).implementation_id] if dispatch_id else ids
    if caller.own:
        for id in ids or [caller.own.implementation_id]:  # with no ids, it takes every task
            caller.may_steer(id, "run")


def _host_of(ledger: Ledger, dispatch_id: int | None) -> str | None:
    with ledger.reading() as tx:
        return node_of(tx, dispatches.get(tx, dispatch_id)).host if dispatch_id else None


def _run_one(driver: Driver, dispatch_id: int, as_json: bool) -> int:
    dispatch = driver.run_one(dispatch_id)
    reply = settlement(dispatch, True, steps_after(driver.ledger, dispatch))
    report(as_json, reply, settlement_text(dispatch, reply))
    return 0 if dispatch.state == State.COMPLETE else 1


def _run_all(driver: Driver, running: Run, progress: Progress, as_json: bool) -> int:
    ledger = driver.ledger
    watched = sys.stdout.isatty() and not as_json
    with progress.live(ledger) if watched else nullcontext(lambda: None) as redraw:
        running.until_none_can_move(redraw)
    stopped = driver.why_stopped() or running.passed_over
    summary = summarise(ledger, running.seen, stopped, ledger.now())
    report(
        as_json, summary.as_json(), summary_text(summary.as_json(), ledger.location.command("run"))
    )
    if driver.interrupted.is_set():
        return INTERRUPTED
    return SOME_FAILED if running.set_aside else summary.exit_status
