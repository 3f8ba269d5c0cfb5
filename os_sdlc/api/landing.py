"""What becomes of a task's work: `diff`, `land`, `revert` and `prune`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from os_sdlc.api import replies
from os_sdlc.api.context import Context
from os_sdlc.api.maps import take_up_a_mended_prepare
from os_sdlc.api.replies import Diff, Pruned
from os_sdlc.concerns.secrets import Secrets
from os_sdlc.errors import UnreadableMap, WrongUsage
from os_sdlc.gates.jobs import job_in_a_gate
from os_sdlc.ledger import families, landings, maps, queue, tasks
from os_sdlc.ledger.concerns import concerns_of
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.mapfile.text_checks import require_no_hidden_failure
from os_sdlc.model import Source, Task, TaskState
from os_sdlc.model.phrases import ids_in_words
from os_sdlc.model.replies import ChangedFile, Concern
from os_sdlc.system import checkouts
from os_sdlc.system.git import Git
from os_sdlc.system.inputs import start_of
from os_sdlc.workflow.engine.callers import REPLACE_A_CHECK, require_here
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing.admission import Wish, no_check
from os_sdlc.workflow.landing.land import begin_attempts
from os_sdlc.workflow.landing.land import land as land_tasks
from os_sdlc.workflow.landing.order import in_order
from os_sdlc.workflow.landing.revert import require_revertible
from os_sdlc.workflow.landing.revert import revert as revert_tasks
from os_sdlc.workflow.landing.reverted import notice_reverts
from os_sdlc.workflow.workspace.cleanup import Pruner
from os_sdlc.worktrees import clean
from os_sdlc.worktrees.create import source_of
from os_sdlc.worktrees.diff import OwnChange, change_since, own_change
from os_sdlc.worktrees.landing.local_base import finish_killed_moves
from os_sdlc.worktrees.landing.results import Landing
from os_sdlc.worktrees.registry import git_folder_of


class LandOptions(NamedTuple):
    check: str | None
    base: str | None
    message: str | None
    expect: str | None
    approve: str | None = None
    push: str | None = None


def diff(context: Context, task_id: int) -> Diff:
    with context.opened(only_reads=True) as (ledger, _):
        with ledger.reading() as tx:
            task = tasks.get(tx, task_id)
            require_here(tx, task)
            owner = families.worktree_owner(tx, task) or task
            concerns = concerns_of(tx, [owner.id]).get(owner.id, [])
        change = own_change(owner)
    if change.files and owner.id != task_id:
        ledger.warn(
            f"task {task_id} works in the worktree of {owner.id}, "
            "so this is the whole change of that one"
        )
    elif change.files and not task.branch:
        ledger.warn(
            f"task {task_id} has no worktree of its own, "
            "so this is all that is uncommitted in its checkout, whoever wrote it"
        )
    return {
        "implementation_id": task_id,
        "concerns": concerns,
        "files": _files_of(change),
        "patch": _without_secrets(change, owner),
        "tree": change.tree,
    }


class Change(NamedTuple):
    """A task's own change, or the part of it that is new since an earlier version."""

    files: list[ChangedFile]
    patch: str
    tree: str | None
    version: str  # names the whole change, for a later `since`; empty until it has a worktree
    since: str | None  # None for the whole change, as when git no longer has that version


def change(context: Context, task_id: int, since: str | None) -> Change:
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        task = tasks.get(tx, task_id)
        require_here(tx, task)
        owner = families.worktree_owner(tx, task) or task
    whole = own_change(owner)
    ends = re.fullmatch("([0-9a-f]{40,64})-([0-9a-f]{40,64})", since or "")
    new = change_since(owner, whole, *ends.groups()) if ends and whole.tree else None
    shown, version = new or whole, f"{whole.before}-{whole.tree}" if whole.tree else ""
    patch = _without_secrets(shown._replace(before=whole.before), owner)
    return Change(_files_of(shown), patch, whole.tree, version, since if new else None)


def _files_of(change: OwnChange) -> list[ChangedFile]:
    return [
        {"path": path, "added": added, "removed": removed} for path, added, removed in change.files
    ]


def _without_secrets(change: OwnChange, task: Task) -> str:
    """A value that it took from an included file is not printed."""
    if not (change.patch and task.branch and task.repository):
        return change.patch
    secrets = Secrets(source_of(task, task.repository), task.worktree)
    before = str(change.before)
    base = task.base_branch.ref if task.base else before
    taken = secrets.new_in(change.patch, Git(task.repository), before, base)
    return secrets.hidden(change.patch, taken)


def land(
    context: Context, ids: Sequence[int], everything: bool, options: LandOptions
) -> replies.Landed:
    _check_usage(ids, options)
    return _land(context, ids, everything, lambda _: options)


def land_each(context: Context, asked: Mapping[int, LandOptions]) -> replies.Landed:
    """Together, but each with options of its own, such as the tree that was read."""
    for id, options in asked.items():
        _check_usage([id], options)
    return _land(context, list(asked), False, asked.__getitem__)


def _land(
    context: Context, ids: Sequence[int], everything: bool, options_of: Callable[[int], LandOptions]
) -> replies.Landed:
    here = _git_folder_here(context)
    with context.opened() as (ledger, now):
        notice_reverts(ledger, ids, now)
        with ledger.reading() as tx:
            caller = context.caller(tx, "land")
            chosen = in_order(tx, _waiting(tx, here) if everything else _named(tx, ids))
            asked = [(task, options_of(task.id)) for task in chosen]
            for task in chosen:
                caller.may_steer(task.id, "land")
            if any(options.approve for _, options in asked):
                caller.require_a_person("approve a task's concerns")
            if any(options.check for _, options in asked):
                caller.require_a_person(REPLACE_A_CHECK)
            checks = {task.id: _check_of(context, tx, task, options) for task, options in asked}
        finish_killed_moves(here)
        ready = [task.id for task in chosen if _needs_a_check(task)]
        if ready and not any(checks[id] for id in ready):
            raise no_check("land", ready, ledger.location)
        wishes = [
            Wish(
                task.id,
                checks[task.id],
                base=None if everything and task.base else options.base,
                message=options.message,
                expect=options.expect,
                approve=options.approve,
                push=options.push,
            )
            for task, options in asked
        ]
        return _in_a_gate(context, ledger, caller.source, "land", land_tasks, wishes)


def revert(context: Context, ids: Sequence[int], options: LandOptions) -> replies.Landed:
    if not ids:
        raise WrongUsage("Give the IMPL... to revert.")
    _check_usage(ids, options)
    with context.opened() as (ledger, now):
        notice_reverts(ledger, ids, now)
        with ledger.reading() as tx:
            caller, named = context.caller(tx, "revert"), _named(tx, ids)
            for task in named:
                caller.may_steer(task.id, "revert")
            if options.check:
                caller.require_a_person(REPLACE_A_CHECK)
            require_revertible(tx, named)
            # The latest landing first, so that each is undone on the base that it left.
            chosen = in_order(tx, sorted(named, key=lambda each: (each.landed_at, each.id)))[::-1]
            checks = {task.id: _check_of(context, tx, task, options) for task in chosen}
        if not all(checks.values()):
            raise no_check("revert", ids, ledger.location)
        wishes = [
            Wish(task.id, checks[task.id], message=options.message, push=options.push)
            for task in chosen
        ]
        return _in_a_gate(context, ledger, caller.source, "revert", revert_tasks, wishes)


def _check_usage(ids: Sequence[int], options: LandOptions) -> None:
    for flag, value in options._asdict().items():
        if value is not None and not value.strip():
            raise WrongUsage(f"--{flag} is empty.")
    if options.check:
        require_no_hidden_failure(options.check)
    for flag, tree in (("--expect", options.expect), ("--approve", options.approve)):
        if tree and len(set(ids)) != 1:
            raise WrongUsage(f"{flag} takes one IMPL.")
        if tree and not re.fullmatch("[0-9a-f]{7,64}", tree):
            raise WrongUsage(f"{flag} takes the id of a tree, as `diff` reports it.")


def _git_folder_here(context: Context) -> str:
    checkout = checkouts.checkout_of(context.directory)
    return checkouts.common_git_folder(checkout) if checkout else context.location.home


def _named(tx: Transaction, ids: Sequence[int]) -> list[Task]:
    return [tasks.get(tx, id) for id in dict.fromkeys(ids)]


def _waiting(tx: Transaction, git_folder: str) -> list[Task]:
    """A ledger may be shared by several repositories."""
    chosen = landings.waiting_here(tx)
    return [task for task in chosen if git_folder_of(task, tx.location) == git_folder]


def _check_of(context: Context, tx: Transaction, task: Task, options: LandOptions) -> str:
    try:
        own = options.check or maps.of(tx, task).vars.get("check", "").strip()
    except UnreadableMap:
        own = ""  # its own landing says so, and the others go on
    return own or context.settings(task.repository).vars.get("check", "")


def _needs_a_check(task: Task) -> bool:
    is_complete = task.state == TaskState.COMPLETE
    return is_complete and bool(task.branch) and not task.landed_commit


def _in_a_gate(
    context: Context,
    ledger: Ledger,
    source: Source,
    verb: str,
    carry_out: Callable[[Job, Sequence[Wish]], dict[int, Landing]],
    wishes: Sequence[Wish],
) -> replies.Landed:
    if not wishes:
        return {"implementations": []}
    ids = [each.task_id for each in wishes]
    take_up_a_mended_prepare(context, ledger, ids)
    with ledger.transaction() as tx:
        queue.forget_red_bases(tx)
        directory = tasks.get(tx, ids[0]).directory
    title, observer = f"{verb} {ids_in_words(ids)}", context.observer
    with (
        job_in_a_gate(
            ledger, title, directory, source, observer, lambda: observer.interrupted
        ) as job,
        context.signals_go_to(job.gate.pass_on),
    ):
        job.store(lambda tx, _: begin_attempts(tx, job, ids, is_revert=verb == "revert"))
        observer.landing_began()
        ended = carry_out(job, wishes)
        job.has_succeeded = all(each.is_done for each in ended.values())
    with ledger.reading() as tx:
        concerns = {} if verb == "revert" else concerns_of(tx, ids)
        rows = [_reply(tasks.get(tx, id), ended[id], concerns.get(id, [])) for id in ids]
    return {"implementations": rows}


def _reply(task: Task, ended: Landing, concerns: list[Concern]) -> replies.Landing:
    return {
        "implementation_id": task.id,
        "result": ended.result.value,
        "commit": ended.commit,
        "conflicts": [each.path for each in ended.conflicts],
        "base": task.base,
        "remote": task.remote,
        "detail": ended.detail,
        "remedy": ended.remedy,
        "cause": ended.cause and str(ended.cause),
        "concerns": concerns,
        "log": ended.log,
        "set_aside": next(iter(ended.set_aside), None),
    }


def prune(context: Context, older_than: str, dry_run: bool) -> Pruned:
    start_of(older_than, context.now, "--older-than")  # a bad period is refused with no ledger too
    if not context.location.exists():
        return {"implementations": [], "checkouts": [], "dry_run": dry_run}
    with context.opened() as (ledger, now):
        with ledger.reading() as tx:
            caller = context.caller(tx, "prune")
        pruned = Pruner(ledger, caller.source, now, dry_run).prune(start_of(older_than, now))
    return {
        "implementations": [
            {
                "implementation_id": each.task_id,
                "worktree": each.worktree,
                "branch": each.branch,
                "logs": list(each.logs),
                "kept": each.kept,
            }
            for each in pruned
        ],
        "checkouts": clean.remove_unused(_git_folder_here(context), dry_run=dry_run),
        "dry_run": dry_run,
    }
