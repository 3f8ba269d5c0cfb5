"""A task's own worktree around a landing: entering it, and making it show what went wrong."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from os_sdlc.errors import Problem
from os_sdlc.ledger import families, maps
from os_sdlc.ledger.queue import Terms
from os_sdlc.model import PASS, Task
from os_sdlc.system.git import Git
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.kinds.base import Job, Script
from os_sdlc.workflow.landing.checks import Repository
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.workflow.landing.turns import wait_for_turn
from os_sdlc.worktrees import create, furnish
from os_sdlc.worktrees.byproducts import ignored_work, noting_byproducts, noting_noise
from os_sdlc.worktrees.commit import as_the_user
from os_sdlc.worktrees.diff import committed_paths
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.local_base import Base
from os_sdlc.worktrees.landing.recovery import Journal
from os_sdlc.worktrees.landing.results import (
    Blocked,
    Conflicted,
    Landing,
    Result,
    Stopped,
    some_of,
)
from os_sdlc.worktrees.landing.task_work import TaskWork
from os_sdlc.worktrees.registry import has_a_worktree

HAS_THE_BASE = "The task's worktree now has the base too, so that the check does the same there."


@contextmanager
def in_worktree(job: Job, task: Task, repository: Repository) -> Iterator[TaskWork]:
    """Landings, dependents and `prune` take turns there."""
    if job.should_stop():
        raise Stopped
    worktree = str(task.worktree)
    journal = Journal.of_worktree(worktree)
    with journal.held(wait_for_turn(job, worktree, Stopped())) as lock:
        Base(repository.git.directory, str(task.branch)).finish_killed_move()  # of a child
        git = Git(worktree, [lock, *job.locks], should_stop=job.should_stop)
        nodes = job.read(lambda tx, _: maps.of(tx, task)).nodes.values()
        is_published = any(kind_of(node).publishes for node in nodes)
        git = as_the_user(git, job.should_stop) if is_published else repository.committer(git)
        yield TaskWork(git, task, journal)


def give_base(
    job: Job, task: Task, repository: Repository, base: str, expect: str | None = None
) -> bool:
    """Merge a commit of the base into the task's worktree. Return whether it brought anything."""
    git, branch = repository.git, f"refs/heads/{task.branch}"
    if history.has_taken(git, task, branch, base):
        return False
    anchors = history.anchors_of(git, task, [branch])
    squashes = repository.squashes or history.begins_off_the_base(git, anchors, base)
    squashes = squashes and not lacks_a_predecessor(job, git, task, base)
    with in_worktree(job, task, repository) as work:
        work.commit()
        return work.take_base(base, squashes=squashes, expected_tree=expect)


def give_files(
    job: Job, task: Task, repository: Repository, commit: str, paths: Sequence[str]
) -> bool:
    """From a commit of the task's work on the base. Return whether that changed its work."""
    give_base(job, task, repository, repository.git("rev-parse", f"{commit}^"))
    with in_worktree(job, task, repository) as work:
        before, _ = work.commit()
        work.take_files(commit, paths)
        return work.commit()[0] != before


def lacks_a_predecessor(job: Job, git: Git, task: Task, base: str) -> bool:
    """Whether the task holds work of others that has yet to land, and that it must not lose."""
    earlier = job.read(lambda tx, _: all_predecessors(tx, task))
    unlanded = (each for each in earlier if not each.landed_at)
    if not any(history.has_unlanded_work(git, each) for each in unlanded):
        return False
    # Any other commit is one that we made for a check, with those predecessors on top of the base.
    return history.holds_commit(git, task.base_branch.ref, base)


def require_its_folder(job: Job, git: Git, task: Task, terms: Terms, base: str) -> None:
    """Raise if the base has moved or removed it. A check in an empty folder would prove nothing."""

    def is_in(commit: str) -> bool:
        return bool(git.answer("cat-file", "-t", f"{commit}:{terms.subfolder}"))

    if terms.subfolder == "." or is_in(base) or not is_in(task.start_commit or base):
        return
    if not lacks_a_predecessor(job, git, task, base):  # which may be what makes that folder
        move = f"{job.ledger.location.command('resume', task.id)} --at NODE --dir FOLDER"
        raise Blocked(
            f"its check runs in {terms.subfolder}, and {task.base_branch} no longer has that",
            f"merge {task.base_branch} into {task.worktree}, and name the new folder there: {move}",
        )


def renew_parents_branch(job: Job, task: Task, repository: Repository) -> bool:
    """Give a child's parent its own base as that is now. Return whether that brought anything.

    Otherwise the children of a task that began on a red base would never see the base mended.
    """
    parent = job.read(lambda tx, _: families.base_owner(tx, task))
    if not (parent and parent.base and has_a_worktree(parent)):
        return False
    renew_parents_branch(job, parent, repository)
    with suppress(Conflicted, Problem, OSError):  # then the red branch is reported as it is
        base = repository.fetch(parent.base_branch, job.should_stop)
        keeps_others_work = lacks_a_predecessor(job, repository.git, parent, base)
        with in_worktree(job, parent, repository) as work:
            work.commit()
            try:
                return work.take_base(base, squashes=repository.squashes and not keeps_others_work)
            except Conflicted:
                work.abort_merge()  # no agent of the parent's is there to mend it
    return False


def after_a_failure(
    job: Job, task: Task, repository: Repository, terms: Terms, failure: Landing
) -> Landing:
    """Prepare its worktree again if it needs that, and say what the check could not see there."""
    worktree = str(task.worktree)
    with suppress(Problem, OSError):  # the failure is worth more than this
        if not furnish.is_furnished(worktree):  # a person checked the branch out again
            create.furnish(Git(worktree), repository.main_checkout)
        if terms.prepare and not furnish.is_prepared(worktree, terms.prepare):
            _prepare_worktree(job, task, repository, terms.prepare)
        if ignored := ignored_work(worktree):
            unseen = (
                "The check ran in a clean checkout. That lacks these, which the task made and git "
                f"ignores: {some_of(ignored, 30)}"
            )
            return failure._replace(report=f"{failure.report}\n\n{unseen}")
    return failure


def _prepare_worktree(job: Job, task: Task, repository: Repository, prepare: str) -> None:
    worktree, variables = str(task.worktree), job.variables_of(task)
    places = repository.main_checkout, worktree, task.directory
    script = Script(prepare, *places, variables, False, "prepare, in the task's worktree")
    committed = partial(committed_paths, task)
    with job.slot(prepare), noting_noise(worktree, committed), noting_byproducts(worktree):
        job.restart_deadline()
        outcome = job.run_in(script, job.new_log())
    if outcome and outcome.verdict == PASS:
        furnish.mark_prepared(worktree, prepare)


def in_conflict(task: Task, conflicted: Conflicted) -> Landing:
    paths = some_of([each.path for each in conflicted.conflicts])
    remedy = f"mend {paths} in {task.worktree}, and land it again"
    detail = f"it conflicts with {task.base_branch}"
    return Landing(Result.CONFLICT, detail, remedy, conflicts=conflicted.conflicts)
