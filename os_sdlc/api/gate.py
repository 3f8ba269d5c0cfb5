"""`gate`, in its three forms."""

import os
import shlex
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Checked, Settled, Waited, settled
from os_sdlc.errors import Problem, WrongUsage
from os_sdlc.gates.jobs import CommandJob
from os_sdlc.gates.running import Gate, run_check, wait_for
from os_sdlc.gates.supervision import steps_after
from os_sdlc.hosts import identity
from os_sdlc.ledger import dispatches, gates
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model import Source, Worker
from os_sdlc.system.processes import Command
from os_sdlc.views.board import gate_fields
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS


def gate(
    context: Context, words: Sequence[str | int], dispatch_id: int | None, wait: bool
) -> Checked | Settled | Waited:
    if bool(dispatch_id) == (wait or bool(words)):
        raise WrongUsage("Give exactly one of: -- CMD..., --dispatch ID, --wait [GATE...].")
    if dispatch_id:
        return _run_node(context, dispatch_id)
    if not wait:
        return _run_check(context, list(map(str, words)))
    return _wait(context, list(map(int, words)))


def _run_check(context: Context, words: list[str]) -> Checked:
    observer = context.observer
    check = Command(words, os.path.abspath(context.directory), context.environment)
    # Outside the foreground process group, reading a terminal would suspend the command.
    if observer.lends_stdin and not os.isatty(0):
        check = check._replace(stdin=None)
    with ExitStack() as held:
        running = held.enter_context(closing(Gate(check, shlex.join(words))))
        held.enter_context(context.signals_go_to(running.pass_on))
        ledger = _recorded(context, running, held)
        status = run_check(running, ledger, observer)
    id = running.entry.id if running.entry else None
    return {"gate_id": id, "exit_status": status, "log": running.log_path}


def _recorded(context: Context, gate: Gate, held: ExitStack) -> Ledger | None:
    """The ledger, with the gate in it. A check is worth running even where that can't be had."""
    if not context.location.exists():
        return None
    shell_task_id = identity.current_task()
    while True:
        try:
            with ExitStack() as attempt:
                ledger, now = attempt.enter_context(context.opened())
                with ledger.transaction() as tx:
                    entry = gate.register(tx, None, shell_task_id, now)
                held.push(attempt.pop_all())
        except (Problem, OSError) as error:
            problem = error if isinstance(error, Problem) else None
            if problem and problem.code == "ledger_locked" and gate.must_wait():
                time.sleep(TICK_SECONDS)  # it has to wait anyway, so it tries again
                continue
            why = problem.message if problem else error
            context.observer.say(f"this gate is not recorded, so `gate --wait` won't see it: {why}")
            return None
        gate.entry = entry
        return ledger


def _run_node(context: Context, dispatch_id: int) -> Settled:
    observer, shell_task_id = (
        context.observer,
        identity.current_task(),
    )
    with context.opened() as (ledger, now), ExitStack() as held:
        with ledger.transaction() as tx:
            dispatch, caller = dispatches.lock(tx, dispatch_id), context.caller(tx)
            caller.may_steer(dispatch.task_id, "gate --dispatch")
            replay = dispatch.worker == Worker.COMMAND and not dispatch.pending
            source = Source.AGENT if caller.source == Source.AGENT else Source.RUNNER
            job = None if replay else CommandJob(tx, dispatch, held, now, shell_task_id, source)
        if job:
            with context.signals_go_to(job.gate.pass_on):
                dispatch = job.run(ledger, observer, lambda: False, sweeps=True)
        accepted = not replay and dispatch.settled_by == Source.RUNNER
        return settled(context, dispatch, accepted, steps_after(ledger, dispatch))


def _wait(context: Context, ids: list[int]) -> Waited:
    with context.opened() as (ledger, now):
        ended = wait_for(ledger, ids, context.checkout)
        with ledger.reading() as tx:
            latest = [] if ended else gates.latest_in(tx, context.checkout)
    return {
        "gates": [gate_fields(each, now) for each in ended],
        "latest": gate_fields(latest[0], now) if latest else None,
    }
