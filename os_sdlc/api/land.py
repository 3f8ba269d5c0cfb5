"""`land`."""

import os
import re
from collections.abc import Sequence
from contextlib import closing

from os_sdlc.api import replies
from os_sdlc.api.context import Context
from os_sdlc.api.requests import LandOptions
from os_sdlc.errors import WrongUsage
from os_sdlc.gates.landing_gate import LandingGate
from os_sdlc.gates.running import Audience
from os_sdlc.hosts import identity
from os_sdlc.ledger import implementations, landings, maps
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Implementation, ImplementationState
from os_sdlc.system import checkouts
from os_sdlc.workflow import callers, landing
from os_sdlc.workflow.landing_order import in_order
from os_sdlc.worktrees.landing.base import finish_killed_moves
from os_sdlc.worktrees.landing.results import Landing, Result, Stopped


def land(
    context: Context, ids: Sequence[int], everything: bool, options: LandOptions
) -> replies.Landed:
    _check_usage(ids, options)
    here = _git_folder_here(context)
    with context.opened() as (ledger, _):
        with ledger.reading() as tx:
            caller = callers.identify_steering(tx, os.environ, "land")
            tasks = in_order(tx, _waiting(tx, here) if everything else _named(tx, ids))
            for task in tasks:
                caller.may_steer(task.id, "land")
            checks = {task.id: _check_of(tx, task, options) for task in tasks}
        finish_killed_moves(here)
        ready = [task.id for task in tasks if _needs_a_check(task)]
        if ready and not any(checks[id] for id in ready):
            raise landing.no_check(ready, ledger.location)
        requests = [
            landing.Request(
                task.id,
                caller.source,
                checks[task.id],
                base=None if everything and task.base else options.base,
                message=options.message,
                expect=options.expect,
            )
            for task in tasks
        ]
        return {"implementations": _land_each(context, ledger, tasks, requests)}


def _check_usage(ids: Sequence[int], options: LandOptions) -> None:
    for flag, value in options._asdict().items():
        if value is not None and not value.strip():
            raise WrongUsage(f"--{flag} is empty.")
    if options.expect and len(set(ids)) != 1:
        raise WrongUsage("--expect takes one IMPL.")
    if options.expect and not re.fullmatch("[0-9a-f]{7,64}", options.expect):
        raise WrongUsage("--expect takes the id of a tree, as `diff` reports it.")


def _git_folder_here(context: Context) -> str:
    checkout = checkouts.checkout_of(context.directory)
    return checkouts.common_git_folder(checkout) if checkout else context.location.home


def _named(tx: Transaction, ids: Sequence[int]) -> list[Implementation]:
    return [implementations.get(tx, id) for id in dict.fromkeys(ids)]


def _waiting(tx: Transaction, git_folder: str) -> list[Implementation]:
    """A ledger may be shared by several repositories."""
    tasks = landings.waiting_here(tx)
    return [task for task in tasks if landing.git_folder_of(task, tx.location) == git_folder]


def _check_of(tx: Transaction, task: Implementation, options: LandOptions) -> str:
    return options.check or maps.of(tx, task).vars.get("check", "").strip()


def _needs_a_check(task: Implementation) -> bool:
    is_complete = task.state == ImplementationState.COMPLETE
    return is_complete and bool(task.branch) and not task.landed_commit


def _land_each(
    context: Context, ledger: Ledger, tasks: list[Implementation], requests: list[landing.Request]
) -> list[replies.Landing]:
    audience, host_task = (
        Audience(context.observer.say, context.observer.show),
        identity.current_task(),
    )
    done, interrupted = [], False
    for task, request in zip(tasks, requests, strict=True):
        if interrupted:
            stopped = Stopped()
            done.append(
                _reply(task, Landing(Result.BLOCKED, stopped.message, stopped.remedy), None)
            )
            continue
        job = LandingGate(ledger, task, audience)
        with closing(job.gate), context.signals_go_to(job.gate.pass_on):
            ended = job.land(request, host_task)
        interrupted = job.should_stop()
        with ledger.reading() as tx:
            done.append(_reply(implementations.get(tx, task.id), ended, job.gate.log_path))
    return done


def _reply(task: Implementation, ended: Landing, log: str | None) -> replies.Landing:
    return {
        "implementation_id": task.id,
        "result": ended.result.value,
        "commit": ended.commit,
        "conflicts": [each.path for each in ended.conflicts],
        "base": task.base,
        "detail": ended.detail,
        "remedy": ended.remedy,
        "log": log if ended.script else None,
        "set_aside": next(iter(ended.set_aside), None),
    }
