"""What may land, and on which base."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem, as_problem
from os_sdlc.forges.protocol import PullRequestState
from os_sdlc.ledger import dependencies, families, landings, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.ledger.queue import Terms
from os_sdlc.model import PASS, Branch, Dispatch, Task, TaskState
from os_sdlc.system.git import Git
from os_sdlc.text import quoted
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing.checks import Repository, repository_of, terms_of
from os_sdlc.workflow.landing.messages import command_to_find
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.workflow.landing.reverted import notice_reverts
from os_sdlc.workflow.workspace.preparation import is_preparation
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import (
    Blocked,
    Landing,
    blocked_by,
)
from os_sdlc.worktrees.registry import directory_error

_MERGE_IT_YOURSELF = "a child lands only on its parent's branch; merge its work yourself"


class Wish(NamedTuple):
    """What a person, or a node, asks for one task."""

    task_id: int
    check: str | None
    dispatch: Dispatch | None = None  # if a node asks
    base: str | None = None
    message: str | None = None
    expect: str | None = None
    approve: str | None = None  # the tree whose concerns a person approves
    push: str | None = None  # a remote, in place of the setting's


class Admitted(NamedTuple):
    wish: Wish
    task: Task
    repository: Repository
    terms: Terms
    after: list[int]  # its predecessors that have not landed
    children: list[int]

    @property
    def line(self) -> tuple[object, ...]:
        """Those that are alike in this can share a run of the check."""
        return self.repository.git.directory, self.task.base_branch, self.terms


class _Known(NamedTuple):
    """What was found out for one task, and holds for the next on the same base."""

    repositories: dict[object, Repository]
    bases: dict[object, Branch]


def admit(job: Job, wishes: Sequence[Wish]) -> tuple[list[Admitted], dict[int, Landing]]:
    """Those that may go to the queue, and the result of each of the others."""
    ended: dict[int, Landing] = {}
    admitted: list[Admitted] = []
    known = _Known({}, {})
    for wish in wishes:
        try:
            found = _admit_one(job, wish, known)
        except (Problem, OSError) as error:
            found = blocked_by(as_problem(error))
        if isinstance(found, Landing):
            ended[wish.task_id] = found
        else:
            admitted.append(found)
    return admitted, ended


def no_check(verb: str, ids: Sequence[int], location: Location) -> Problem:
    command = location.command(verb, *ids, "--check", "make test")
    message = "there is no check, and the base moves only to a tree that has passed one"
    return Problem("no_check", message, f"name one, as in: {command}")


def _admit_one(job: Job, wish: Wish, known: _Known) -> Admitted | Landing:
    location = job.ledger.location
    task = job.read(partial(_landable, wish))
    if (place := (task.repository or task.id, task.base)) not in known.repositories:
        known.repositories[place] = repository_of(task, location)
    repository = known.repositories[place]
    git = repository.git
    if task.parent_id and task.landed_at and not wish.dispatch:  # its base may be pruned
        commit = task.landed_commit
        return history.already_on(task, commit) if commit else history.NOTHING
    remote = task.remote  # a child's base is its parent's branch, which is local
    if not task.parent_id and (wish.dispatch or not task.landed_commit):
        remote = wish.push or repository.settings.push
    if (line := (place, remote, wish.base)) not in known.bases:
        known.bases[line] = _base_of(job, task, wish, repository, remote)
    if (base := known.bases[line]) != task.base_branch:
        job.store(lambda tx, now: tasks.set_base(tx, wish.task_id, base))
        task = task._replace(base=base.name, remote=base.remote)
    if task.landed_commit and not wish.dispatch:
        if wish.push and wish.push != task.remote:
            repository.fetch(pushed_to := Branch(base.name, wish.push), job.should_stop)
            _require_on(pushed_to, git, task)
        return _landed_before(git, task, task.landed_commit, location)
    if not os.path.exists(str(task.worktree)):
        return _without_its_worktree(git, task, location)
    if trouble := directory_error(task, location):
        raise trouble
    prepare = job.read(lambda tx, _: maps.of(tx, task)).prepare
    if not (wish.check or "").strip():
        raise no_check("land", [task.id], location)

    require_landed_predecessors(job, git, task)

    def read(tx: Transaction, now: datetime) -> Admitted:
        if (parent := families.base_owner(tx, task)) and parent.landed_at and not parent.active:
            message = f"its parent, task {parent.id}, has landed without it"
            raise Blocked(message, _MERGE_IT_YOURSELF)
        terms = terms_of(task, str(wish.check), prepare)
        earlier = all_predecessors(tx, task)
        after = [each.id for each in earlier if not each.landed_commit or each.reverted_at]
        return Admitted(wish, task, repository, terms, after, families.children_ids(tx, [task.id]))

    return job.read(read)


def _landable(wish: Wish, tx: Transaction, now: datetime) -> Task:
    task, command = tasks.get(tx, wish.task_id), tx.location.command
    require_here(tx, task)
    if not wish.dispatch and task.state != TaskState.COMPLETE:
        remedy = f"see what it needs: {command('implementation-status', task.id)}"
        raise Blocked(f"it is {task.state}, not complete", remedy)
    if task.pull_request and not task.landed_commit and not _was_closed(tx, task):
        raise Blocked("it has a pull request", f"merge that: {task.pull_request}")
    if not (task.branch and task.worktree):
        remedy = "commit its work yourself; a task that is started with --worktree can land"
        raise Blocked(f"it has no worktree of its own: it worked in {task.directory}", remedy)
    return task


def _was_closed(tx: Transaction, task: Task) -> bool:
    return landings.published(tx, [task.id])[task.id].state == PullRequestState.CLOSED


def _base_of(
    job: Job, task: Task, wish: Wish, repository: Repository, remote: str | None
) -> Branch:
    """The task's own, if that exists; else the one that is asked for, which becomes its own."""
    command, git = job.ledger.location.command, repository.git

    def exists(name: str) -> bool:
        if remote:
            return bool(repository.remote(remote, job.should_stop).fetch(name))
        return bool(history.tip_of(git, name))

    if task.base and exists(task.base):
        if wish.base not in (None, task.base):
            remedy = f"leave --base out: {command('land', task.id)}"
            raise Blocked(f"its base is {task.base}, not {wish.base}", remedy)
        return Branch(task.base, remote)
    if task.parent_id:
        raise Blocked(f"its parent's branch, {task.base}, is gone", _MERGE_IT_YOURSELF)
    base = wish.base
    if not (base and exists(base)) or base == task.branch:
        wanted = (base or task.base) and Branch(str(base or task.base), remote)
        message = f"there is no branch {wanted} to land on" if wanted else "it has no base branch"
        likely = git.answer("branch", "--show-current") or "main"
        remedy = f"name one, as in: {command('land', task.id, '--base', likely)}"
        raise Blocked(message, "make that branch, and resume it" if wish.dispatch else remedy)
    return Branch(base, remote)


def require_landed_predecessors(job: Job, git: Git, task: Task) -> None:
    """Raise if a predecessor has landed, and the task's base lacks its work all the same."""
    if not (ids := job.read(lambda tx, _: dependencies.predecessor_ids(tx, task.id))):
        return
    notice_reverts(job.ledger, ids, job.ledger.now())
    earlier = job.read(lambda tx, _: all_predecessors(tx, task))
    refuse_after_a_revert(job, earlier)
    for each in earlier:
        if each.landed_commit and each.base == task.base and each.remote != task.remote:
            _require_on(task.base_branch, git, each)


def refuse_after_a_revert(job: Job, earlier: Sequence[Task]) -> None:
    if not (undone := [each for each in earlier if each.reverted_at]):
        return
    map = job.read(lambda tx, _: maps.of(tx, undone[0]))
    first = map.nodes[map.start]
    at = first.edges[PASS] if is_preparation(first.kind) else first.name
    again = job.ledger.location.command("resume", undone[0].id, "--at", at)
    raise Blocked(
        f"it comes after task {undone[0].id}, which was reverted",
        f"take that up again, and land it first: {again}",
        {"tasks": [each.id for each in undone]},
    )


def _require_on(base: Branch, git: Git, landed: Task) -> None:
    """For a task that landed on the user's branch, if `base` is the remote's; or the reverse."""
    if not history.holds_change(git, base.ref, str(landed.landed_commit)):
        message = f"task {landed.id} landed on {landed.base_branch}, and {base} does not have it"
        verb = "push" if base.remote else "pull"
        raise Blocked(message, f"{verb} {base.name} yourself, and land it again")


def _landed_before(git: Git, task: Task, commit: str, location: Location) -> Landing:
    if task.reverted_at:
        remedy = f"to take its work up again, name a node: {location.command('resume', task.id)}"
        raise Blocked(f"it landed as {commit[:12]}, and was reverted", remedy)
    if not history.holds_change(git, task.base_branch.ref, commit):
        base = task.base_branch
        message = f"it landed as {commit[:12]}, and {base} was rewound past that, or rewritten"
        remedy = f"look for it with `{command_to_find(task)}`"
        if git.answer("cat-file", "-t", commit):
            remedy += f"; if it is gone, bring it back on {task.base}: git merge {commit}"
        raise Blocked(message, remedy)
    landing = history.already_on(task, commit)
    if history.has_unlanded_work(git, task):
        return landing._replace(
            detail=f"{landing.detail}; what has changed since stays in its worktree"
        )
    return landing


def _without_its_worktree(git: Git, task: Task, location: Location) -> Landing:
    """It was released. Its branch may still show that nothing is left to land."""
    tip, base = history.tip_of(git, str(task.branch)), history.tip_of(git, task.base_branch)
    if not tip:
        remedy = "there is nothing left to land; start the task again if you need its work"
        raise Blocked(f"it has no worktree any more, and its branch {task.branch} is gone", remedy)
    if ended := history.without_a_merge(git, task, tip, base):
        return ended
    add = ("git", "-C", git.directory, "worktree", "add", "--force", task.worktree, task.branch)
    remedy = f"{' '.join(quoted(str(word)) for word in add)} && {location.command('land', task.id)}"
    raise Blocked("it has no worktree any more", f"check its branch out again: {remedy}")
