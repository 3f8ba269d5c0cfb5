"""The clean check before a landing: of a task's work on its base, and of the base by itself."""

from contextlib import suppress

from os_sdlc.errors import Problem
from os_sdlc.ledger import maps
from os_sdlc.ledger.queue import Terms
from os_sdlc.model import Cause, Task
from os_sdlc.system.git import inspect
from os_sdlc.system.logs import tail_of
from os_sdlc.workflow.kinds.base import Job, NodeJob
from os_sdlc.workflow.landing import messages
from os_sdlc.workflow.landing.admission import require_landed_predecessors
from os_sdlc.workflow.landing.checks import Repository, checking, repository_of, terms_of
from os_sdlc.workflow.landing.examine import Examination
from os_sdlc.workflow.landing.task_worktree import (
    HAS_THE_BASE,
    after_a_failure,
    give_base,
    in_conflict,
    in_worktree,
    renew_parents_branch,
    require_its_folder,
)
from os_sdlc.worktrees.byproducts import noise_in
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import Blocked, Conflicted, Landing, Result, blocked_by
from os_sdlc.worktrees.landing.stack import Work

_PASS_CHARACTERS = 1000  # of the output of a check that has passed


def verify(job: NodeJob, owner: Task) -> Landing:
    """Check the work in `owner`'s worktree. If it passes, the result is `nothing`."""
    repository = repository_of(owner, job.ledger.location)
    map = job.read(lambda tx, _: maps.of(tx, owner))
    terms = terms_of(owner, job.node.text, map.prepare, job.task.directory)
    git = repository.git
    with job.slot(terms.check):
        with in_worktree(job, owner, repository) as worktree:
            tip, job.tested = worktree.snapshot(), inspect(job.task.directory)
        work = Work(tip, history.anchors_of(git, owner, [tip]), noise_in(str(owner.worktree)))
        base = _latest_base(job, repository, owner) or history.start_of(git, owner) or tip
        require_its_folder(job, git, owner, terms, base)
        examination = Examination(job, owner, repository, terms, work, base)
        with examination.alone(job.variables_of(job.task)) as alone:
            failure = alone.failure()
            if examination.needs_a_trial and not failure:
                failure = examination.try_out(alone)
            # Checked alone, it may fail for a fault that the base had then, and has no longer.
            began_red = (
                failure
                and not (failure.cause or alone.is_on_the_base)
                and not alone.passes(examination.start, "before its work")
            )
    message = job.read(lambda tx, _: messages.proposed_in_handoffs(tx, owner))
    examination.record(examination.find(message or ""))
    if not failure:
        log = alone.checker.latest_run(alone.commit).log
        report = f"$ {terms.check}\n{tail_of(log)[-_PASS_CHARACTERS:]}\n[Log: {log}]"
        return Landing(Result.NOTHING, f"the check passed {alone.where}", log=log, report=report)
    try:  # no agent is sent to write a predecessor's work again
        require_landed_predecessors(job, git, owner)
    except Blocked as blocked:
        return blocked_by(blocked)
    if failure.cause == Cause.BASE_RED:
        return verify(job, owner) if renew_parents_branch(job, owner, repository) else failure
    # Others may be editing the same worktree: a node's other branches, or a parent's children.
    works_alone = not job.node.parent and (owner.id == job.task.id or not job.task.key)
    if began_red and works_alone:
        try:
            give_base(job, owner, repository, alone.checker.base)
        except Conflicted as conflicted:
            return in_conflict(owner, conflicted)._replace(is_mendable=True)
    if alone.is_on_the_base and works_alone:
        with suppress(Conflicted, Problem, OSError):  # a landing will say what is wrong
            if give_base(job, owner, repository, alone.checker.base):
                failure = failure._replace(report=f"{failure.report}\n\n{HAS_THE_BASE}")
    return after_a_failure(job, owner, repository, terms, failure)


def _latest_base(job: Job, repository: Repository, task: Task) -> str:
    try:
        return repository.fetch(task.base_branch, job.should_stop)
    except Problem as problem:  # the landing needs the network, but this check is useful without
        job.add_to_log(f"os-sdlc: it uses the base as it was last fetched: {problem.message}")
        return history.tip_of(repository.git, task.base_branch)


def check_base(job: Job, task: Task, terms: Terms) -> Landing | None:
    """Check the base that the task will land on. Return what is wrong, if it is red."""
    repository, branch = repository_of(task, job.ledger.location), task.base_branch
    if not (tip := _latest_base(job, repository, task)):
        return None
    with job.slot(terms.check), checking(job, repository, terms, (branch, tip)) as checker:
        is_red = not checker.has_passed(tip) and checker.base_is_red()
        return checker.blocked_by_base() if is_red else None
