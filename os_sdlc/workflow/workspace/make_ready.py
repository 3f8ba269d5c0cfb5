"""Making a task's worktree ready. One that does not get ready is taken away, to be made afresh."""

import os
from contextlib import nullcontext
from datetime import datetime
from functools import cached_property, partial

from os_sdlc.errors import Problem, as_problem
from os_sdlc.ledger import dependencies, dispatches, families, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    FAIL,
    PASS,
    Branch,
    Outcome,
    Place,
    Reason,
    Task,
    TaskState,
    failure,
)
from os_sdlc.system.git import Git
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.base import NodeJob
from os_sdlc.workflow.landing.checks import Repository, repository_of
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.workflow.landing.turns import wait_for_turn
from os_sdlc.worktrees import create, furnish, merge_in
from os_sdlc.worktrees.byproducts import noting_noise
from os_sdlc.worktrees.create import clear_abandoned, provisional_worktree
from os_sdlc.worktrees.diff import committed_paths
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.registry import is_connected


def prepare(job: NodeJob) -> Outcome:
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
    for line in preparation.account:  # only now, since a script begins the log anew
        job.add_to_log(f"os-sdlc: {line}")
    return outcome


class _Preparation:
    def __init__(self, job: NodeJob) -> None:
        self._job, self._task = job, job.task
        self._warnings: list[str] = []
        self.account: list[str] = []

    @cached_property
    def _repository(self) -> Repository:
        return repository_of(self._task, self._job.ledger.location)

    def make(self) -> Outcome:
        job, task = self._job, self._task
        clear_abandoned(job.ledger)
        # The base is read after the predecessors, so it has whichever of them has landed meanwhile.
        with job.ledger.reading() as tx:
            earlier = dependencies.predecessors(tx, task.id)
        unlanded = [each for each in earlier if not each.landed_at]
        work = [(each, commit) for each in unlanded if (commit := self._work_of(each))]
        work = self._with_what_they_hold(work) if work else []
        self._commit_parents_work()
        repository = str(task.repository)
        if task.remote:
            base = self._repository.fetch(task.base_branch, job.should_stop)
        else:
            base = create.commit_at(repository, str(task.start_ref))
        planned = Place(task.directory, task.branch, repository, task.worktree, task.checkout)
        place = create.free_place(job.ledger.location, task.id, task.text, planned)
        with provisional_worktree(job.ledger, task.id, place, base) as git:
            source = Branch(str(task.start_ref), task.remote)
            self.account.append(f"made {place.worktree} from {source}, at {base[:12]}")
            land_them = job.ledger.location.command("land", *(each.id for each, _ in work))
            for each, commit in work:
                merge_in.merge_predecessor(
                    self._repository.committer(git),
                    each,
                    commit,
                    f"land the predecessors first: {land_them}",
                    squashes=self._repository.squashes,
                )
                self.account.append(f"merged task {each.id}, at {commit[:12]}")
            start = git("rev-parse", "HEAD")
            self._warn_of_missing_work(git, earlier)
            for warning in create.furnish(git, create.source_of(task, repository)):
                self._warn(warning)
            os.makedirs(place.directory, exist_ok=True)
            job.task = task._replace(**place._asdict(), start_commit=start)
            outcome = self.run(is_untouched=True)
            if outcome.verdict == PASS:
                job.store(partial(self._keep, place, start))
        return outcome

    def renew(self) -> Outcome:
        """A child that its parent takes up again may have lost its worktree to `release`."""
        create.restore(self._task, self._job.ledger.location, self._warn)
        return self.run()

    def run(self, *, is_untouched: bool = False) -> Outcome:
        """Run the map's command. What a passed one printed is only in the log."""
        job = self._job
        if script := job.node.text:
            owner = job.read(lambda tx, _: families.worktree_owner(tx, job.task))
            worktree = owner and is_connected(str(owner.worktree), None) and owner.worktree
            committed = partial(committed_paths, owner or job.task)
            with (
                noting_noise(worktree, committed, is_untouched=is_untouched)
                if worktree
                else nullcontext()
            ):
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
            wait = wait_for_turn(self._job, str(parent.branch))
            merge_in.commit_work_so_far(parent, wait, self._repository.committer)

    def _with_what_they_hold(self, work: list[tuple[Task, str]]) -> list[tuple[Task, str]]:
        """Each is merged by its own change, so all that they came after is merged before them."""
        commits, git = {each.id: commit for each, commit in work}, self._repository.git
        earlier = self._job.read(lambda tx, _: all_predecessors(tx, self._task))
        ordered = [
            (each, commits.pop(each.id, "") or history.tip_of(git, str(each.branch)))
            for each in earlier
            if not each.landed_at and self._job.ledger.location.is_home_of(each)
        ]
        return [each for each in ordered if each[1]] + [
            each for each in work if each[0].id in commits
        ]

    def _warn_of_missing_work(self, git: Git, earlier: list[Task]) -> None:
        """One may have landed on another base, or on this one before it was rewound."""
        for each in earlier:
            commit = each.repository == self._task.repository and each.landed_commit
            if commit and (each.reverted_at or not history.holds_change(git, "HEAD", commit)):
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
            wait = wait_for_turn(self._job, f"the worktree of task {id}")
            return merge_in.committed_work(predecessor, wait, self._repository.committer)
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
