"""Making a task's worktree ready. One that does not get ready is taken away, to be made afresh."""

import os
from datetime import datetime
from functools import partial

from os_sdlc.errors import Problem, as_problem
from os_sdlc.ledger import dependencies, dispatches, families, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    FAIL,
    PASS,
    Outcome,
    Place,
    Reason,
    Task,
    TaskState,
    failure,
)
from os_sdlc.system.git import Git
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.base import Job, add_to_log
from os_sdlc.workflow.landing.queue import wait_as_a_step
from os_sdlc.worktrees import create, furnish, merge_in
from os_sdlc.worktrees.create import clear_abandoned, provisional_worktree


def prepare(job: Job) -> Outcome:
    preparation = _Preparation(job)
    try:
        is_new = job.task.lacks_its_worktree
        outcome = preparation.make() if is_new else preparation.renew()
    except (Problem, OSError) as error:
        problem = as_problem(error)
        again = job.ledger.location.command("resume", job.task.id)
        report = f"{problem.message}\n  fix: {problem.remedy}\n  then: {again}"
        preparation.account.append(report)
        outcome = failure(Reason.COMMAND_ERROR, one_line(problem.message), report)
    add_to_log(job, preparation.account)
    return outcome


class _Preparation:
    def __init__(self, job: Job) -> None:
        self._job, self._task = job, job.task
        self._warnings: list[str] = []
        self.account: list[str] = []

    def make(self) -> Outcome:
        job, task = self._job, self._task
        clear_abandoned(job.ledger)
        # The base is read after them, so it has whichever of them has landed meanwhile.
        earlier = self._predecessors()
        unlanded = [each for each in earlier if not each.landed_at]
        work = [(each, commit) for each in unlanded if (commit := self._work_of(each))]
        self._commit_parents_work()
        repository = str(task.repository)
        base = create.commit_at(repository, str(task.start_ref))
        planned = Place(task.directory, task.branch, repository, task.worktree, task.checkout)
        place = create.free_place(job.ledger.location, task.id, task.text, planned)
        with provisional_worktree(job.ledger, task.id, place, base) as git:
            self.account.append(f"made {place.worktree} from {task.start_ref}, at {base[:12]}")
            land_them = job.ledger.location.command("land", *(each.id for each, _ in work))
            for each, commit in work:
                merge_in.merge_predecessor(
                    git, each, commit, f"land the predecessors first: {land_them}"
                )
                self.account.append(f"merged task {each.id}, at {commit[:12]}")
            start = git("rev-parse", "HEAD")
            self._warn_of_missing_work(git, earlier)
            self._furnish(git, repository)
            os.makedirs(place.directory, exist_ok=True)
            job.task = task._replace(**place._asdict(), start_commit=start)
            outcome = self.run()
            if outcome.verdict == PASS:
                job.store(partial(self._keep, place, start))
        return outcome

    def renew(self) -> Outcome:
        """A child that its parent takes up again may have lost its worktree to `release`."""
        create.restore(self._task, self._job.ledger.location, self._warn)
        return self.run()

    def run(self) -> Outcome:
        """Run the map's command. What a passed one printed is only in the log."""
        job = self._job
        if script := job.node.text:
            outcome = job.run_script(script, makes_byproducts=True)
            if outcome.verdict == FAIL:
                return outcome._replace(detail=f"`{one_line(script, 80)}`: {outcome.detail}")
            if outcome.verdict != PASS:
                return outcome
            if job.task.branch and job.task.worktree:
                furnish.mark_prepared(job.task.worktree, script)
        return Outcome(PASS, detail="; ".join(self._warnings) or None)

    def _commit_parents_work(self) -> None:
        with self._job.ledger.reading() as tx:
            parent = families.base_owner(tx, self._task)
        if parent:
            wait = wait_as_a_step(self._job, str(parent.branch))
            merge_in.commit_work_so_far(parent, wait, self._job.should_stop)

    def _furnish(self, git: Git, repository: str) -> None:
        for warning in create.furnish(git, create.source_of(self._task, repository)):
            self._warn(warning)

    def _predecessors(self) -> list[Task]:
        with self._job.ledger.reading() as tx:
            ids = dependencies.predecessors_of(tx, self._task.id)
            return [tasks.get(tx, id) for id in ids]

    def _warn_of_missing_work(self, git: Git, earlier: list[Task]) -> None:
        """One may have landed on another base, or on this one before it was rewound."""
        for each in earlier:
            commit = each.repository == self._task.repository and each.landed_commit
            if commit and git.answer("merge-base", commit, "HEAD") != commit:
                self._warn(
                    f"task {each.id} landed on {each.base} as {commit[:12]}, which "
                    f"{self._task.start_ref} does not have, so this task begins without that work"
                )

    def _work_of(self, predecessor: Task) -> str | None:
        """The commit to merge, if it has a branch in this repository."""
        location, id = self._job.ledger.location, predecessor.id
        if predecessor.state != TaskState.COMPLETE:
            without = location.command("resume", self._task.id, "--no-wait")
            message = f"its predecessor, task {id}, was reopened and is not complete"
            raise Problem("not_complete", message, f"wait for it, or go on without it: {without}")
        if not predecessor.branch:
            self.account.append(f"task {id} has no branch of its own to merge")
            return None
        if not location.is_home_of(predecessor):
            self._warn(f"task {id} is on {predecessor.machine}, so it was not merged")
            return None
        if predecessor.repository not in (None, self._task.repository):
            self.account.append(f"task {id} is in another repository")
            return None
        try:
            predecessor = predecessor._replace(repository=self._task.repository)
            wait = wait_as_a_step(self._job, f"the worktree of task {id}")
            return merge_in.committed_work(predecessor, wait, self._job.should_stop)
        except Problem as problem:
            message = f"the work of task {id} can't be merged: {problem.message}"
            raise Problem(problem.code, message, problem.remedy) from None

    def _keep(self, place: Place, start: str, tx: Transaction, now: datetime) -> None:
        if dispatches.lock(tx, self._job.dispatch.id).pending:
            tasks.relocate(tx, self._task.id, place)
            tasks.set_start_commit(tx, self._task.id, start)

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        self.account.append(warning)
        self._job.ledger.warn(f"task {self._task.id}: {warning}")
