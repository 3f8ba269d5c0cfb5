"""The rules of landing: what may land, and what the ledger keeps of it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from os_sdlc.errors import Problem, as_problem
from os_sdlc.hosts.registry import settings_paths
from os_sdlc.ledger import dispatches, events, families, landings, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Dispatch, EventKind, Source, Task, TaskState
from os_sdlc.system import checkouts
from os_sdlc.system.enclosing_gate import is_inside_a_gate
from os_sdlc.system.git import Git
from os_sdlc.text import quoted
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.landing.queue import (
    all_predecessors,
    once_on_base,
    refuse_unlanded,
    wait_for_turn,
)
from os_sdlc.workflow.sweep.sleep import allow_for_sleep
from os_sdlc.worktrees import merge_in
from os_sdlc.worktrees.landing import history, procedure
from os_sdlc.worktrees.landing.local_base import Base
from os_sdlc.worktrees.landing.procedure import Lander, LandingSpec
from os_sdlc.worktrees.landing.recovery import Journal, WorktreeRecovery
from os_sdlc.worktrees.landing.results import Blocked, Landing, Result, Stopped
from os_sdlc.worktrees.registry import directory_error, is_connected

T = TypeVar("T")

_MERGE_IT_YOURSELF = "a child lands only on its parent's branch; merge its work yourself"


class LandingJob(procedure.ScriptRunner, Protocol):
    """The gate that a landing runs in. `kinds/job.py` explains each part."""

    ledger: Ledger

    @property
    def locks(self) -> list[int]: ...
    def queued(self, what_comes: str) -> AbstractContextManager[None]: ...
    def store(self, write: Callable[[Transaction, datetime], T]) -> T: ...


class Request(NamedTuple):
    task_id: int
    source: Source
    check: str | None
    dispatch: Dispatch | None = None  # if a node asks
    base: str | None = None
    message: str | None = None
    expect: str | None = None


def land(request: Request, supervisor: LandingJob) -> Landing:
    """Land one task, and record how that went. Whatever stops it is a result, not an error."""
    with ExitStack() as held:
        try:
            landing = _land(request, supervisor, held)
        except (Problem, OSError) as error:
            problem = as_problem(error)
            landing = Landing(Result.BLOCKED, problem.message, problem.remedy)
        # Still in our turn, so that the next in line finds it recorded.
        supervisor.store(partial(_record, request, landing))
    return landing


def git_folder_of(task: Task, location: Location) -> str:
    """Where its repository's branches are."""
    worktree, repository = task.worktree, task.repository or location.home
    if worktree and is_connected(worktree, task.repository):
        return checkouts.common_git_folder(worktree)
    return (
        repository
        if checkouts.is_git_folder(repository)
        else checkouts.common_git_folder(repository)
    )


def _land(request: Request, supervisor: LandingJob, held: ExitStack) -> Landing:
    ledger, location = supervisor.ledger, supervisor.ledger.location
    with ledger.reading() as tx:
        task = _landable(tx, request)
    repository = Git.in_git_folder(git_folder_of(task, location))
    if task.parent_id and task.landed_at and not request.dispatch:  # its base may be pruned
        commit = task.landed_commit
        return history.already_on(task, commit) if commit else history.NOTHING
    base = Base(repository.directory, _base_of(task, request, repository, supervisor))
    turn = held.enter_context(_turn(base.journal, supervisor, base.branch))
    base.finish_move(repository._replace(locks=[turn]))
    with ledger.reading() as tx:  # much may have happened while we waited
        task = _landable(tx, request)
        map, predecessors = maps.of(tx, task), all_predecessors(tx, task)
        parent = families.base_owner(tx, task)
        is_approved = not request.dispatch or events.was_sent_by_a_person(tx, task)
    if task.landed_commit and not request.dispatch:
        return _landed_before(repository, task, task.landed_commit)
    refuse_unlanded(predecessors, task, repository, location)
    worktree = str(task.worktree)
    if not os.path.exists(worktree):
        return _without_its_worktree(repository, task, location)
    if trouble := directory_error(task, location):
        raise trouble
    if not (check := (request.check or "").strip()):
        raise no_check([task.id], location)
    order = LandingSpec(
        task,
        check,
        map.prepare,
        message=request.message or task.text.strip().splitlines()[0],
        main_checkout=location.root,
        fence=partial(_fence, ledger, request, task),
        once_on_base=once_on_base(task, predecessors),
        expect=request.expect,
        protected=() if is_approved else settings_paths(),
        if_protected=_how_to_approve(request, location),
    )
    if parent:
        _let_parent_follow(parent, turn, supervisor, held)
    journal = Journal.of_worktree(worktree)
    lock = held.enter_context(_turn(journal, supervisor, worktree))
    Base(repository.directory, str(task.branch)).finish_killed_move()  # of a child of its own
    git = Git(worktree, [turn, lock, *supervisor.locks])
    bench = WorktreeRecovery(git, task, journal)
    landing = Lander(order, git, base, bench, supervisor).run()
    held.callback(bench.mark_reported)
    return landing


def _let_parent_follow(parent: Task, turn: int, supervisor: LandingJob, held: ExitStack) -> None:
    if parent.landed_at and not parent.active:
        message = f"its parent, task {parent.id}, has landed without it"
        raise Blocked(message, _MERGE_IT_YOURSELF)
    if merge_in.has_a_worktree(parent):
        worktree = str(parent.worktree)
        journal = Journal.of_worktree(worktree)
        lock = held.enter_context(_turn(journal, supervisor, worktree))
        git = Git(worktree, [turn, lock])
        held.enter_context(
            merge_in.following_children(git, parent, journal, supervisor.should_stop)
        )


def no_check(ids: Sequence[int], location: Location) -> Problem:
    command = location.command("land", *ids, "--check", "make test")
    message = "there is no check, and the base moves only to a tree that has passed one"
    return Problem("no_check", message, f"name one, as in: {command}")


def _landable(tx: Transaction, request: Request) -> Task:
    task, command = tasks.get(tx, request.task_id), tx.location.command
    require_here(tx, task)
    if not request.dispatch and task.state != TaskState.COMPLETE:
        remedy = f"see what it needs: {command('implementation-status', task.id)}"
        raise Blocked(f"it is {task.state}, not complete", remedy)
    if not (task.branch and task.worktree):
        remedy = "commit its work yourself; a task that is started with --worktree can land"
        raise Blocked(f"it has no worktree of its own: it worked in {task.directory}", remedy)
    return task


def _base_of(task: Task, request: Request, git: Git, supervisor: LandingJob) -> str:
    """The task's own, if that exists; else the one that is asked for, which becomes its own."""
    command = supervisor.ledger.location.command
    if task.base and history.tip_of(git, task.base):
        if request.base not in (None, task.base):
            remedy = f"leave --base out: {command('land', task.id)}"
            raise Blocked(f"its base is {task.base}, not {request.base}", remedy)
        return task.base
    if task.parent_id:
        raise Blocked(f"its parent's branch, {task.base}, is gone", _MERGE_IT_YOURSELF)
    base = request.base
    if not (base and history.tip_of(git, base)) or base == task.branch:
        wanted = base or task.base
        message = f"there is no branch {wanted} to land on" if wanted else "it has no base branch"
        likely = git.answer("branch", "--show-current") or "main"
        remedy = f"name one, as in: {command('land', task.id, '--base', likely)}"
        raise Blocked(message, "make that branch, and resume it" if request.dispatch else remedy)
    supervisor.store(lambda tx, now: tasks.set_base(tx, task.id, base))
    return base


@contextmanager
def _turn(journal: Journal, supervisor: LandingJob, place: str) -> Iterator[int]:
    with (
        journal.held(wait_for_turn(supervisor, place, Stopped())) as descriptor,
        nullcontext() if is_inside_a_gate() else journal.needing_a_slot(),
    ):
        yield descriptor


def _landed_before(git: Git, task: Task, commit: str) -> Landing:
    if git.answer("merge-base", commit, f"refs/heads/{task.base}") != commit:
        message = f"it landed as {commit[:12]}, and {task.base} was rewound past that"
        raise Blocked(message, f"to have it back, on {task.base}: git merge {commit}")
    landing = history.already_on(task, commit)
    if history.has_unlanded_work(git, task):
        return landing._replace(
            detail=f"{landing.detail}; what has changed since stays in its worktree"
        )
    return landing


def _without_its_worktree(git: Git, task: Task, location: Location) -> Landing:
    """It was released. Its branch may still show that nothing is left to land."""
    tip, base = history.tip_of(git, str(task.branch)), history.tip_of(git, str(task.base))
    if not tip:
        remedy = "there is nothing left to land; start the task again if you need its work"
        raise Blocked(f"it has no worktree any more, and its branch {task.branch} is gone", remedy)
    if ended := history.without_a_merge(git, task, tip, base):
        return ended
    add = ("git", "-C", git.directory, "worktree", "add", "--force", task.worktree, task.branch)
    remedy = f"{' '.join(quoted(str(word)) for word in add)} && {location.command('land', task.id)}"
    raise Blocked("it has no worktree any more", f"check its branch out again: {remedy}")


def _how_to_approve(request: Request, location: Location) -> str:
    if not request.dispatch:
        return ""
    id = request.task_id
    resume = location.command("resume", id, "--at", request.dispatch.node)
    return f"a person reads `{location.command('diff', id)}`, and sends it here again: {resume}"


@contextmanager
def _fence(ledger: Ledger, request: Request, began: Task) -> Iterator[None]:
    """The base moves while the task is locked: a `cancel` comes wholly before that, or after."""
    now = ledger.now()
    allow_for_sleep(ledger, now)
    with ledger.transaction() as tx:
        task = tasks.get(tx, began.id, lock=True)
        dispatch = request.dispatch and dispatches.get(tx, request.dispatch.id)
        has_ended = dispatch and (not dispatch.pending or dispatch.overdue(now))
        if has_ended or (task.state, task.visit) != (began.state, began.visit):
            raise Stopped
        yield


def _record(request: Request, landing: Landing, tx: Transaction, now: datetime) -> None:
    task = tasks.get(tx, request.task_id, lock=True)
    detail = "; ".join([landing.detail, *(f"set aside: {ref}" for ref in landing.set_aside)])
    if landing.result not in (Result.LANDED, Result.NOTHING):
        if not request.dispatch:  # a node's own ending says it
            events.append(
                tx, task, EventKind.NOT_LANDED, request.source, now, f"{landing.result}: {detail}"
            )
    elif not task.landed_at or landing.commit not in (None, task.landed_commit):
        if not tasks.land_if_unlanded(tx, task.id, landing.commit, now) and landing.commit:
            landings.land_again(tx, task.id, landing.commit, now)
        tasks.clear_needs_attention(tx, task.id)
        events.append(tx, task, EventKind.LANDED, request.source, now, detail)
