"""`run`."""

import math
import shlex
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import NamedTuple

from os_sdlc import hosts
from os_sdlc.api.context import Context
from os_sdlc.api.hosts import require_known
from os_sdlc.api.replies import Settled, settled
from os_sdlc.api.report import report_of_a_run
from os_sdlc.errors import Problem, WrongUsage, refuse_together
from os_sdlc.gates.supervision import steps_after
from os_sdlc.hosts import registry
from os_sdlc.hosts.permissions import Grants, rules_in
from os_sdlc.hosts.protocol import Host
from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import MOST_JOBS
from os_sdlc.model.rows import RunSummary
from os_sdlc.runner import process
from os_sdlc.runner.agent_job import Services
from os_sdlc.runner.budget import Budget
from os_sdlc.runner.directories import Directories
from os_sdlc.runner.host_backoff import HostBackoff, WaitPolicy
from os_sdlc.runner.launcher import Launcher, require_cost
from os_sdlc.runner.loop import Run, run_alone
from os_sdlc.runner.output_process import OutputProcess
from os_sdlc.runner.process import file_limit_restored, suspendable
from os_sdlc.runner.step_runner import StepRunner
from os_sdlc.runner.summary import summarise
from os_sdlc.settings import Settings
from os_sdlc.system.inputs import length_of
from os_sdlc.system.own_code import keeping_own_code
from os_sdlc.workflow.children.join import join_all
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS
from os_sdlc.worktrees.furnish import note_included


class RunOptions(NamedTuple):
    """None, or an empty list, leaves it to the settings."""

    jobs: int | None
    share_directory: bool | None
    wait_for_limit: bool | None
    max_wait: str | None
    watch: bool
    issues: str | None  # a label
    max_cost: float | None
    host: str | None
    fallback: Sequence[str]  # with only "" in it, none
    agent_command: str | None
    host_args: Sequence[str]
    args_by_flag: Mapping[str, str | None]
    acp_command: str | None
    allow: Sequence[str]
    allow_all: bool | None


@file_limit_restored()
def run(
    context: Context, ids: Sequence[int], dispatch_id: int | None, options: RunOptions
) -> RunSummary | Settled:
    _check(ids, dispatch_id, options)
    chosen = _over(context.settings(), options)
    patience = _patience(options, chosen)
    by_flag = options.args_by_flag.items()
    typed = dict(_host_and_words(flag, text) for flag, text in by_flag if text is not None)
    grants = Grants(rules_in(chosen.allow), chosen.allow_all)
    plays_by_acp = chosen.acp_command and not chosen.agent_command
    default = chosen.host or (hosts.ANY_AGENT if plays_by_acp else hosts.DEFAULT)
    spare = _fallback_names(options, chosen, default) if not dispatch_id else []
    patience = patience._replace(falls_back=bool(spare))
    if chosen.agent_command and ((options.allow and not spare) or options.host_args):
        where = chosen.sources["agent_command"]
        context.observer.warn(f"agent_command ({where}) takes no --allow and no HOST_ARGS")
    if not (dispatch_id or ids or options.watch or options.issues or context.location.exists()):
        return _nothing()
    observer, interrupted = context.observer, threading.Event()
    with (
        keeping_own_code(),
        closing(OutputProcess()) as scribe,
        context.signals_go_to(lambda _: interrupted.set()),
        _intake(context, options, interrupted),
    ):
        if options.issues and not (options.watch or context.location.exists()):
            return _nothing()
        if options.watch and not (ids or _wait_for_a_ledger(context, interrupted)):
            observer.interrupted = True
            return _nothing()
        with context.opened() as (ledger, _):
            _refuse_own_work(context, ledger, ids, dispatch_id)
            note_included(ledger.location, ledger.location.root)
            host = _host_of(ledger, dispatch_id) or default
            if options.host_args:
                typed[host] = [*typed.get(host, ()), *options.host_args]
            arguments = {**chosen.host_args, **typed}
            choose = registry.chooser(host, chosen.agent_command, chosen.acp_command)
            named = registry.chooser(host, None, chosen.acp_command)
            fallbacks = _within_the_budget(context, options, chosen, list(map(named, spare)))
            budget = _budget(context, options, chosen, [choose(None), *fallbacks])
            launcher = Launcher(choose, arguments, options.max_cost is not None, grants)
            directories = Directories(chosen.share_directory, context.environment, observer)
            services = Services(launcher, scribe, HostBackoff(patience), directories, budget)
            step_runner = StepRunner(ledger, services, observer, interrupted, fallbacks)
            step_runner.casting.check_fallbacks(_source_of_fallback(options, chosen))
            suspension = suspendable(ledger) if observer.lends_signals else nullcontext()
            with closing(directories), suspension, process.keeping_the_format(ledger.location):
                if dispatch_id:
                    return _run_one(context, step_runner, dispatch_id)
                return _run_all(context, step_runner, ids, chosen.jobs)


def _intake(
    context: Context, options: RunOptions, interrupted: threading.Event
) -> AbstractContextManager[None]:
    if options.issues is None:
        return nullcontext()
    from os_sdlc.api.issues import taking_issues

    stop = interrupted.is_set
    return taking_issues(context, options.issues, watches=options.watch, interrupted=stop)


def _run_one(context: Context, step_runner: StepRunner, dispatch_id: int) -> Settled:
    with closing(step_runner.waiting):
        run_alone(step_runner, dispatch_id)
    with step_runner.ledger.reading() as tx:
        dispatch = dispatches.get(tx, dispatch_id)
    return settled(
        context, dispatch, not dispatch.pending, steps_after(step_runner.ledger, dispatch)
    )


def _run_all(
    context: Context, step_runner: StepRunner, ids: Sequence[int], jobs: int
) -> RunSummary:
    ledger, running = step_runner.ledger, Run(step_runner, ids, jobs)
    for_any_task = nullcontext() if ids else process.announced(ledger.location)
    with closing(step_runner.waiting), for_any_task:
        running.until_none_can_move()
    context.observer.interrupted = step_runner.interrupted.is_set()
    seen = running.candidates.seen
    if running.candidates.parents:  # an interruption may have ended the last child of one
        with suppress(Problem):
            join_all(ledger, ledger.now())
    summary = summarise(ledger, seen, running.why_stopped(), ledger.now(), context.directory)
    if taken := {row["implementation_id"] for row in summary["implementations"]}:
        cost = step_runner.budget.reported
        context.observer.run_ended(lambda: report_of_a_run(context, ledger, taken, cost))
    return summary


def _nothing() -> RunSummary:
    return {"implementations": [], "stopped": None, "resume": None}


def _check(ids: Sequence[int], dispatch_id: int | None, options: RunOptions) -> None:
    host, agent_command = options.host, options.agent_command
    refuse_together(host=host, agent_command=agent_command)
    if hosts.ANY_AGENT not in options.fallback:
        refuse_together(agent_command=agent_command, acp_command=options.acp_command)
    if not any(options.fallback):
        refuse_together(agent_command=agent_command, allow=options.allow or None)
    if options.acp_command is not None and not options.acp_command.strip():
        raise WrongUsage("--acp-command takes one whole command, in quotes.")
    if dispatch_id and ids:
        raise WrongUsage("--dispatch takes no IMPL.")
    if options.issues is not None and (dispatch_id or ids or not options.issues.strip()):
        raise WrongUsage("--issues takes a label, and goes with no IMPL and no --dispatch.")
    if dispatch_id and options.watch:
        raise WrongUsage("--dispatch ends with its dispatch, so it takes no --watch.")
    if agent_command is not None and (options.host_args or not agent_command.strip()):
        raise WrongUsage("--agent-command takes one whole command, in quotes.")
    if options.jobs is not None and not 1 <= options.jobs <= MOST_JOBS:
        raise WrongUsage(f"--jobs takes a number from 1 to {MOST_JOBS}.")
    if dispatch_id and any(options.fallback):
        raise WrongUsage("--dispatch starts no further step, so it takes no --fallback.")
    for name in filter(None, (host, *options.fallback)):
        require_known(name)
    if options.max_cost is not None:
        if not 0 < options.max_cost < math.inf:
            raise WrongUsage("--max-cost takes a number of dollars above 0.")
        for name in filter(None, (host, *options.fallback)):  # nodes' are checked with their maps
            require_cost(registry.host_named(name))


def _over(settings: Settings, options: RunOptions) -> Settings:
    """The settings, with each flag that was given in the place of its own."""
    flags = {
        "host": options.host or None,
        "agent_command": options.agent_command,
        "acp_command": options.acp_command,
        "jobs": options.jobs,
        "share_directory": options.share_directory,
        "wait_for_limit": options.wait_for_limit,
        "max_wait": options.max_wait,
        "max_cost": options.max_cost,
        "allow": options.allow or None,
        "allow_all": options.allow_all,
    }
    return settings.under({name: value for name, value in flags.items() if value is not None})


def _fallback_names(options: RunOptions, chosen: Settings, host: str) -> list[str]:
    first = None if chosen.agent_command else host
    if first in options.fallback:
        raise WrongUsage(f"{first} is the run's own host; name the one to try first with --host.")
    # Whoever types a command to play every agent, as in a trial, wants no host of their settings.
    names = options.fallback or (() if options.agent_command else chosen.fallback)
    return [name for name in dict.fromkeys(names) if name and name != first]


def _source_of_fallback(options: RunOptions, chosen: Settings) -> str:
    return "--fallback" if options.fallback else chosen.sources.get("fallback", "")


def _within_the_budget(
    context: Context, options: RunOptions, chosen: Settings, fallbacks: list[Host]
) -> list[Host]:
    """`--max-cost` outranks the setting of a fallback that reports no cost."""
    unfit = [each for each in fallbacks if options.max_cost and not each.reports_cost]
    for each in unfit:
        setting = f"fallback ({chosen.sources['fallback']})"
        context.observer.warn(f"{each.title} reports no cost, so it is passed over as a {setting}")
    return [each for each in fallbacks if each not in unfit]


def _budget(
    context: Context, options: RunOptions, chosen: Settings, players: Sequence[Host]
) -> Budget:
    """A host that reports no cost refuses the flag, and passes the setting over."""
    if options.max_cost is not None or not chosen.max_cost:
        return Budget(chosen.max_cost)
    silent = [each for each in players if not each.reports_cost]
    applies, setting = len(silent) < len(players), f"max_cost ({chosen.sources['max_cost']})"
    for each in silent:
        result = "does not count its agents" if applies else "is passed over"
        context.observer.warn(f"{each.title} reports no cost, so {setting} {result}")
    return Budget(chosen.max_cost if applies else None)


def _patience(options: RunOptions, chosen: Settings) -> WaitPolicy:
    if chosen.wait_for_limit or options.watch:
        return WaitPolicy(length_of(chosen.max_wait, "--max-wait"), options.watch)
    if options.max_wait is not None:
        raise WrongUsage("--max-wait needs --wait-for-limit or --watch.")
    return WaitPolicy()


def _wait_for_a_ledger(context: Context, interrupted: threading.Event) -> bool:
    """Return False if the run was interrupted first."""
    while not context.location.exists():
        context.observer.held_up(None, "there is no ledger yet; watching for the first task")
        if interrupted.wait(TICK_SECONDS):
            return False
    return True


def _host_and_words(flag: str, text: str) -> tuple[str, list[str]]:
    if not (flag.endswith("_args") and registry.is_known(host := flag.removesuffix("_args"))):
        raise WrongUsage(f"run has no argument {flag}.")
    try:
        return host, shlex.split(text)
    except ValueError as error:
        raise WrongUsage(f"--{host}-args: {error}.") from None


def _refuse_own_work(
    context: Context, ledger: Ledger, ids: Sequence[int], dispatch_id: int | None
) -> None:
    with ledger.reading() as tx:
        caller = context.caller(tx)
        ids = [dispatches.get(tx, dispatch_id).task_id] if dispatch_id else ids
    if caller.own:
        for id in ids or [caller.own.task_id]:  # with no ids, it takes every task
            caller.may_steer(id, "run")


def _host_of(ledger: Ledger, dispatch_id: int | None) -> str | None:
    with ledger.reading() as tx:
        return node_of(tx, dispatches.get(tx, dispatch_id)).host if dispatch_id else None
