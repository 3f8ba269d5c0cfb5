"""`gate`, in its three forms."""

import os
import shlex
import sys
import time
from contextlib import ExitStack, closing, suppress

import click

from os_sdlc.cli import completion
from os_sdlc.cli.declaring import ID, command
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import report, warn
from os_sdlc.cli.replies import settlement, settlement_text
from os_sdlc.errors import Problem
from os_sdlc.gates import checks, owners
from os_sdlc.gates.command_nodes import CommandJob
from os_sdlc.gates.running import Audience, Gate
from os_sdlc.gates.supervision import steps_after
from os_sdlc.ledger import dispatches, gates, handoffs
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.ledger.location import locate, workplace
from os_sdlc.model import PASS, Dispatch, Source, Worker
from os_sdlc.system.logs import tail_of
from os_sdlc.system.processes import STDERR, Command, on_signals
from os_sdlc.text import one_line
from os_sdlc.views.board import gate_fields
from os_sdlc.workflow import callers
from os_sdlc.workflow.sweep import TICK_SECONDS

_SHOWN_LINES = 30


@command("gate -- make test", "gate --dispatch 8", "gate --wait")
@click.argument("words", metavar="[-- CMD... | GATE...]", nargs=-1)
@click.option(
    "--dispatch",
    "dispatch_id",
    type=ID,
    metavar="ID",
    multiple=True,
    shell_complete=completion.open_dispatches(Worker.COMMAND),
    help="Run a command node, and settle it.",
)
@click.option(
    "--wait", is_flag=True, help="Block until the GATEs end; by default, those running here."
)
def gate(
    words: tuple[str, ...], dispatch_id: tuple[int, ...], wait: bool, db: str | None, as_json: bool
) -> int:
    """Run a long check in one of the machine's slots.

    While it runs, the agent that started it can't end its turn.
    """
    # `setup` approves two forms by their prefix, so nothing may turn them into the third.
    asks_for_another_form = wait or bool(words)
    if len(dispatch_id) > 1 or bool(dispatch_id) == asks_for_another_form:
        raise click.UsageError("Give exactly one of: -- CMD..., --dispatch ID, --wait [GATE...].")
    if dispatch_id:
        return _run_node(dispatch_id[0], db, as_json)
    if wait:
        return _wait([ID(word) for word in words], db, as_json)
    return _run_check(words, db, as_json)


def _say(news: str) -> None:
    with suppress(OSError):
        warn(f"os-sdlc: {news}")


def _echo(stream: int, data: bytes) -> None:
    with suppress(OSError):  # the check goes on if its reader has gone
        while data:
            data = data[os.write(stream, data) :]


def _echo_aside(stream: int, data: bytes) -> None:
    _echo(STDERR, data)


def _run_check(words: tuple[str, ...], db: str | None, as_json: bool) -> int:
    # Outside the foreground process group, reading the terminal would suspend the command.
    check = Command(words, os.getcwd(), os.environ)
    check = check if os.isatty(0) else check._replace(stdin=None)
    audience = Audience(_say, _echo_aside if as_json else _echo)
    with ExitStack() as held:
        running = held.enter_context(closing(Gate(check, shlex.join(words))))
        held.enter_context(on_signals(running.pass_on))
        status = checks.run_check(running, _recorded(running, db, held), audience)
    if as_json:
        id = running.entry and running.entry.id
        report(True, {"gate_id": id, "exit_status": status, "log": running.log_path}, "")
    return status


def _recorded(gate: Gate, db: str | None, held: ExitStack) -> Ledger | None:
    """The ledger, with the gate in it. A check is worth running even where that can't be had."""
    if not locate(db).exists():
        return None
    task_id = owners.claude_task()
    while True:
        try:
            with ExitStack() as attempt:
                ledger, now = attempt.enter_context(opened(db))
                with ledger.transaction() as tx:
                    entry = gate.register(tx, None, task_id, now)
                held.push(attempt.pop_all())
        except (Problem, OSError) as error:
            problem = error if isinstance(error, Problem) else None
            if problem and problem.code == "ledger_locked" and gate.must_wait():
                time.sleep(TICK_SECONDS)  # it has to wait anyway, so it tries again
                continue
            why = problem.message if problem else error
            _say(f"this gate is not recorded, so `gate --wait` won't see it: {why}")
            return None
        gate.entry = entry
        return ledger


def _run_node(dispatch_id: int, db: str | None, as_json: bool) -> int:
    # An orchestrator would pay for every line, so only a person at a terminal gets them all.
    watched = sys.stderr.isatty()
    audience = Audience(_say, _echo_aside) if watched else Audience(_say)
    task_id = owners.claude_task()
    with opened(db) as (ledger, now), ExitStack() as held:
        with ledger.transaction() as tx:
            dispatch = dispatches.lock(tx, dispatch_id)
            callers.identify(tx, os.environ).may_steer(
                dispatch.implementation_id, "gate --dispatch"
            )
            replay = dispatch.worker == Worker.COMMAND and not dispatch.pending
            job = None if replay else CommandJob(tx, dispatch, held, now, task_id)
        if job:
            with on_signals(job.gate.pass_on):
                dispatch = job.run(ledger, audience, lambda: False, sweeps=True)
        accepted = not replay and dispatch.settled_by == Source.RUNNER
        reply = settlement(dispatch, accepted, steps_after(ledger, dispatch))
        output = "" if watched else _end_of_output(ledger, dispatch)
    report(as_json, reply, f"{output}\n\n{settlement_text(dispatch, reply)}".lstrip("\n"))
    return 0 if dispatch.verdict == PASS else 1


def _end_of_output(ledger: Ledger, dispatch: Dispatch) -> str:
    with ledger.reading() as tx:
        kept = handoffs.get(tx, dispatch.id)
    lines = (kept.content or kept.late_content or "").splitlines()
    return "\n".join(lines[-1 if dispatch.verdict == PASS else -_SHOWN_LINES :])


def _wait(ids: list[int], db: str | None, as_json: bool) -> int:
    with opened(db) as (ledger, now):
        ended = checks.wait_for(ledger, ids, workplace())
        with ledger.reading() as tx:
            latest = [] if ended else gates.latest_in(tx, workplace())
    blocks = [_ending(each) for each in ended] or ["No gate is running in this checkout."]
    blocks += [f"The latest one has ended. {_ending(each)}" for each in latest]
    data = {
        "gates": [gate_fields(each, now) for each in ended],
        "latest": gate_fields(latest[0], now) if latest else None,
    }
    report(as_json, data, "\n".join(blocks))
    return 0 if all(each.exit_status == 0 for each in ended) else 1


def _ending(ended: GateRecord) -> str:
    how = {"passed": "passed", "stopped": "was stopped, or died"}
    words = how.get(ended.state, f"failed with exit {ended.exit_status}")
    output = [] if ended.exit_status == 0 else tail_of(ended.log_path).splitlines()[-_SHOWN_LINES:]
    lines = [f"Gate {ended.id} {words}: {one_line(ended.command)}", *output]
    return "\n  ".join([*lines, f"log: {ended.log_path}"])
