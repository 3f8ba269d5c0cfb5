"""Undoing landings, through the same queue and the same check."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import groupby

from os_sdlc.errors import Problem, as_problem
from os_sdlc.ledger import events, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import landed_after
from os_sdlc.ledger.queue import Request
from os_sdlc.model import Task
from os_sdlc.model.phrases import tasks_in_words
from os_sdlc.system.git import Git
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing.admission import Wish
from os_sdlc.workflow.landing.checks import Repository, repository_of, terms_of
from os_sdlc.workflow.landing.land import end_attempt
from os_sdlc.workflow.landing.messages import command_to_find
from os_sdlc.workflow.landing.waiting import through_the_queue
from os_sdlc.worktrees.commit import for_bookkeeping
from os_sdlc.worktrees.diff import is_all_of_its_landing, landed_ends
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import Blocked, Landing, Result, blocked_by


def require_revertible(tx: Transaction, named: Sequence[Task]) -> None:
    """Raise unless all of them can be undone together."""
    command, ids = tx.location.command, [each.id for each in named]
    for task in named:
        require_here(tx, task)
        if task.parent_id:
            message = f"task {task.id} is a part of task {task.parent_id}, and landed with it"
            raise Problem(
                "cannot_revert", message, f"revert that: {command('revert', task.parent_id)}"
            )
        if not task.landed_commit:
            remedy = f"see those that have: {command('status', '--state', 'landed')}"
            raise Problem("cannot_revert", f"task {task.id} has not landed", remedy)
        if task.pull_request:
            message = f"task {task.id} was merged by a pull request"
            raise Problem("cannot_revert", message, f"revert it there: {task.pull_request}")
        if task.active:
            remedy = f"wait for it, or stop it first: {command('cancel', task.id)}"
            raise Problem("cannot_revert", f"task {task.id} is still active", remedy)
        if events.landings_since_reopened(tx, task.id) > 1:
            status = command("implementation-status", task.id)
            remedy = f"use `git revert` on each of its commits, which this lists: {status}"
            raise Problem("cannot_revert", f"task {task.id} has landed more than once", remedy)
    if later := sorted({id for task in named for id in landed_after(tx, task)} - set(ids)):
        message = f"{tasks_in_words(later)} came after it, and landed too"
        remedy = f"revert them together: {command('revert', *sorted([*ids, *later]))}"
        raise Problem("cannot_revert", message, remedy)


def revert(job: Job, wishes: Sequence[Wish]) -> dict[int, Landing]:
    """Undo each with a commit, the latest landing first."""
    location = job.ledger.location
    ended: dict[int, Landing] = {}
    to_queue: list[tuple[Task, Repository, Request]] = []
    for wish in wishes:
        task = job.read(partial(_task_of, wish))
        if task.reverted_at:
            ended[task.id] = Landing(Result.REVERTED, "it was reverted already")
            continue
        try:
            repository = repository_of(task, location)
            task = _on_its_base_today(job, task, wish, repository)
            to_queue.append((task, repository, _request(job, task, wish, repository.git)))
        except (Problem, OSError) as error:
            ended[task.id] = blocked_by(as_problem(error))
    for _, run in groupby(to_queue, lambda each: (each[1], each[0].base_branch, each[2].terms)):
        group = list(run)
        requests = {task.id: request for task, _, request in group}
        ended |= through_the_queue(job, group[0][1], group[0][0].base_branch, requests)
    by_hand = "revert the later work on those files too, or undo it by hand with `git revert`"
    ended = {
        id: landing._replace(remedy=by_hand) if landing.conflicts else landing
        for id, landing in ((wish.task_id, ended[wish.task_id]) for wish in wishes)
    }
    job.store(partial(_record, job, ended))
    return ended


def _record(job: Job, ended: dict[int, Landing], tx: Transaction, now: datetime) -> None:
    for id in sorted(ended):
        end_attempt(tx, job, tasks.get(tx, id, lock=True), ended[id])


def _task_of(wish: Wish, tx: Transaction, now: datetime) -> Task:
    return tasks.get(tx, wish.task_id)


def _on_its_base_today(job: Job, task: Task, wish: Wish, repository: Repository) -> Task:
    remote = wish.push or repository.settings.push
    if task.remote and not remote:
        command = job.ledger.location.command("revert", task.id, "--push", task.remote)
        raise Blocked(f"it landed on {task.base_branch}", f"to undo it there: {command}")
    task = task._replace(remote=remote)
    repository.fetch(task.base_branch, job.should_stop)
    return task


def _request(job: Job, task: Task, wish: Wish, git: Git) -> Request:
    landed, git = str(task.landed_commit), for_bookkeeping(git)
    if not history.holds_change(git, task.base_branch.ref, landed):
        message = f"{task.base_branch} no longer has its landing, {landed[:12]}"
        find = command_to_find(task)
        raise Blocked(message, f"if that was rewritten, `git revert` what this lists: {find}")
    if not is_all_of_its_landing(git, task):
        message = f"its change reached {task.base_branch} in commits that are not its own"
        diff = job.ledger.location.command("diff", task.id)
        raise Blocked(message, f"undo by hand what this shows: {diff}")
    before, _ = landed_ends(git, task)
    subject = git("log", "--max-count=1", "--no-show-signature", "--format=%s", landed, "--")
    # Git's own words, by which a revert is known again.
    said = wish.message or f'Revert "{subject}"'
    message = f"{said.strip()}\n\nThis reverts commit {landed}.\n"
    undone = git("commit-tree", "-p", landed, "-m", message, f"{before}^{{tree}}")
    map, later = job.read(lambda tx, _: (maps.of(tx, task), landed_after(tx, task)))
    return Request(
        terms_of(task, str(wish.check), map.prepare),
        job.source,
        None,
        (task.state, task.visit),
        message,
        undone,
        [landed],
        [each.path for each in history.differences(git, landed, undone)],
        after=later,
        is_revert=True,
        remote=task.remote,
    )
