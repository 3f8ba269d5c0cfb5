"""`run`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.api.describing import settled
from os_sdlc.api.gate import signals_go_to
from os_sdlc.api.hosts import require_known
from os_sdlc.api.replies import Settled
from os_sdlc.errors import WrongUsage, refuse_together
from os_sdlc.gates.supervision import steps_after
from os_sdlc.hosts import registry
from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model.rows import RunSummary
from os_sdlc.runner.launchers import Launcher
from os_sdlc.runner.loop import Run
from os_sdlc.runner.scribe import Scribe
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.runner.summary import summarise
from os_sdlc.runner.suspending import suspendable
from os_sdlc.workflow import callers
from os_sdlc.workflow.settling import node_of

MOST_JOBS = 256


class RunOptions(NamedTuple):
    jobs: int
    wait_for_limit: bool
    max_wait: str | None
    watch: bool
    max_cost: float | None
    host: str | None
    agent_command: str | None
    host_args: Sequence[str]
    args_by_flag: Mapping[str, str]


def run(
    context: Context, ids: Sequence[int], dispatch_id: int | None, options: RunOptions
) -> RunSummary | Settled:
    jobs, host, agent_command = options.jobs, options.host, options.agent_command
    host_args, args_by_flag = options.host_args, options.args_by_flag
    refuse_together(host=host, agent_command=agent_command)
    if dispatch_id and ids:
        raise WrongUsage("--dispatch takes no IMPL.")
    if agent_command is not None and (host_args or not agent_command.strip()):
        raise WrongUsage("--agent-command takes one whole command, in quotes.")
    if not 1 <= jobs <= MOST_JOBS:
        raise WrongUsage(f"--jobs takes a number from 1 to {MOST_JOBS}.")
    if host:
        require_known(host)
    arguments = dict(_host_and_words(flag, text) for flag, text in args_by_flag.items())
    if not (dispatch_id or ids or context.location.exists()):
        return {"implementations": [], "stopped": None, "resume": None}
    observer = context.observer
    with closing(Scribe()) as scribe, context.opened() as (ledger, _):
        _refuse_own_work(ledger, ids, dispatch_id)
        host = _host_of(ledger, dispatch_id) or host or registry.DEFAULT
        arguments[host] = [*arguments.get(host, ()), *host_args]
        launcher = Launcher(registry.chooser(host, agent_command), arguments)
        step_runner = StepRunner(ledger, launcher, scribe, observer)
        with (
            signals_go_to(context, lambda _: step_runner.interrupted.set()),
            suspendable(ledger) if observer.lends_signals else nullcontext(),
        ):
            if dispatch_id:
                dispatch = step_runner.run_one(dispatch_id)
                return settled(context, dispatch, True, steps_after(ledger, dispatch))
            running = Run(step_runner, ids, jobs)
            running.until_none_can_move(observer.tick)
            observer.interrupted = step_runner.interrupted.is_set()
            stopped = step_runner.why_stopped() or running.passed_over
            return summarise(ledger, running.seen, stopped, ledger.now(), context.directory)


def _host_and_words(flag: str, text: str) -> tuple[str, list[str]]:
    if not (flag.endswith("_args") and registry.is_known(host := flag.removesuffix("_args"))):
        raise WrongUsage(f"run has no argument {flag}.")
    try:
        return host, shlex.split(text)
    except ValueError as error:
        raise WrongUsage(f"--{host}-args: {error}.") from None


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
