"""The clean check before a landing: of a task's work on its base, and of the base by itself."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from os_sdlc.errors import Problem
from os_sdlc.ledger import maps, queue
from os_sdlc.ledger.queue import Terms
from os_sdlc.model import Task
from os_sdlc.model.phrases import tasks_in_words
from os_sdlc.system.git import inspect
from os_sdlc.system.logs import tail_of
from os_sdlc.workflow.kinds.base import Job, NodeJob
from os_sdlc.workflow.landing.blame import Verdict, blame
from os_sdlc.workflow.landing.checks import Checker, checking, repository_of, terms_of
from os_sdlc.workflow.landing.land import HAS_THE_BASE, after_a_failure, give_base, in_worktree
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.worktrees.byproducts import noise_in
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import Conflicted, Landing, Result
from os_sdlc.worktrees.landing.stack import Stack, Work

_PASS_CHARACTERS = 1000  # of the output of a check that has passed


def verify(job: NodeJob, owner: Task) -> Landing:
    """Check the work in `owner`'s worktree. If it passes, the result is `nothing`."""
    repository = repository_of(owner, job.ledger.location)
    map, earlier = job.read(lambda tx, _: (maps.of(tx, owner), all_predecessors(tx, owner)))
    terms = terms_of(owner, job.node.text, map.prepare, job.task.directory)
    git, branch = repository.git, owner.base or "its start"
    with ExitStack() as held:
        held.enter_context(job.slot(terms.check))
        with in_worktree(job, owner, repository) as worktree:
            tip, job.tested = worktree.snapshot(), inspect(job.task.directory)
        work = Work(tip, history.anchors_of(git, owner, [tip]), noise_in(str(owner.worktree)))
        base = history.tip_of(git, str(owner.base)) or history.start_of(git, owner) or tip
        checker = held.enter_context(checking(job, repository, terms, (branch, base)))
        on_the_base = _put_on_the_base(checker, branch, earlier, owner, work)
        where = f"on {branch}" if on_the_base else f"alone, since it conflicts with {branch}"
        commit, variables = on_the_base or tip, job.variables_of(job.task)

        def passes(_: int = 1) -> bool:
            return checker.passes(commit, f"task {owner.id} {where}", variables)

        reruns = repository.settings.reruns
        verdict = Verdict(1) if passes() else blame(1, passes, checker.base_is_red, reruns)
    run = checker.latest_run(commit)
    if verdict.last_was_flaky:
        job.store(lambda tx, _: queue.add_concern(tx, owner.id, checker.flake(commit)))
    if verdict.passed:
        report = f"$ {terms.check}\n{tail_of(run.log)[-_PASS_CHARACTERS:]}\n[Log: {run.log}]"
        return Landing(Result.NOTHING, f"the check passed {where}", log=run.log, report=report)
    if verdict.base_is_red:
        return checker.blocked_by_base()
    failure = run.as_failure(where, "")
    # Others may be editing the same worktree: a node's other branches, or a parent's children.
    if on_the_base and not job.node.parent and (owner.id == job.task.id or not job.task.key):
        with suppress(Conflicted, Problem, OSError):  # a landing will say what is wrong
            if give_base(job, owner, repository, checker.base):
                failure = failure._replace(report=f"{failure.report}\n\n{HAS_THE_BASE}")
    return after_a_failure(job, owner, repository, terms, failure)


def _put_on_the_base(
    checker: Checker, branch: str, earlier: Sequence[Task], task: Task, work: Work
) -> str | None:
    """A commit of the work on its base, and on the predecessors that have yet to land.

    Return None if they conflict.
    """
    git, stack = checker.checkout.git, Stack(checker.checkout, checker.base)
    unlanded = []
    try:
        for each in earlier:
            if each.landed_at or not (tip := history.tip_of(git, str(each.branch))):
                continue
            if stack.stage(each, Work(tip, history.anchors_of(git, each, [tip])), squashes=True):
                unlanded.append(each.id)
                title = f"{branch} with {tasks_in_words(unlanded)}"
                checker.count_as_base(stack.commit_draft(), title)
        landed_before = [task.landed_tip] if task.landed_tip else []
        work = work._replace(anchors=[*work.anchors, *landed_before])
        return stack.commit_draft() if stack.stage(task, work, squashes=True) else stack.top
    except Conflicted:
        return None


def check_base(job: Job, task: Task, terms: Terms) -> Landing | None:
    """Check the base that the task will land on. Return what is wrong, if it is red."""
    repository, branch = repository_of(task, job.ledger.location), str(task.base)
    if not (tip := history.tip_of(repository.git, branch)):
        return None
    with job.slot(terms.check), checking(job, repository, terms, (branch, tip)) as checker:
        is_red = not checker.has_passed(tip) and checker.base_is_red()
        return checker.blocked_by_base() if is_red else None
