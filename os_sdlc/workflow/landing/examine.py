"""Looking at one task's work by itself: checking it on its base, and finding its concerns."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from hashlib import sha256

from os_sdlc.concerns import Evidence, find_concerns
from os_sdlc.concerns.change import Change
from os_sdlc.concerns.harness import CheckedBy, PutBack
from os_sdlc.concerns.secrets import Secrets
from os_sdlc.ledger import concerns, families, maps, tasks
from os_sdlc.ledger.concerns import FLAKY, HARNESS, TESTS, Found, Trial
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.ledger.queue import Terms
from os_sdlc.model import Branch, Cause, Task
from os_sdlc.model.phrases import SHORT_COMMIT, concern_in_a_line, tasks_in_words
from os_sdlc.workflow.engine import read_only
from os_sdlc.workflow.kinds import remote_for_review
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing.blame import Finding, blame
from os_sdlc.workflow.landing.checks import Checker, Repository, checking, excerpt_of
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.workflow.steering.approval import approve
from os_sdlc.worktrees.diff import since_landing
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import Conflicted, Landing, Result
from os_sdlc.worktrees.landing.stack import Stack, Work

_WITH_TESTS = "with the base's tests"
# A parent's own change shows the other kinds. These it may not: one child adds a test, and the next
# weakens it.
_PASSED_UP = ("check_weakened", "tests_changed", FLAKY)
# A person reviews the other kinds in a pull request. These do their harm once they are pushed.
_HELD_BEFORE_A_PUSH = ("secret", "protected")


def _base_of(task: Task) -> Branch:
    return task.base_branch if task.base else Branch("its start")


class Alone:
    """A task's work on its base and its predecessors; or by itself, if those conflict."""

    def __init__(
        self,
        job: Job,
        task: Task,
        repository: Repository,
        checker: Checker,
        work: Work,
        variables: dict[str, str],
    ) -> None:
        self._variables = variables
        self._job, self._task, self._reruns = job, task, repository.settings.reruns
        self.checker, branch = checker, str(_base_of(task))
        earlier = job.read(lambda tx, _: all_predecessors(tx, task))
        merged = self._put_on_the_base(branch, earlier, work)
        self.commit, self.is_on_the_base = merged or work.tip, bool(merged)
        self.where = f"on top of {branch}" if merged else f"alone, since it conflicts with {branch}"

    def failure(self) -> Landing | None:
        """Run the check, and confirm a failure."""
        checker, id = self.checker, self._task.id

        def passes(_: int = 1) -> bool:
            return self.passes(self.commit, self.where)

        finding = Finding(1) if passes() else blame(1, passes, checker.base_is_red, self._reruns)
        if finding.last_was_flaky:
            self._job.store(lambda tx, _: concerns.add(tx, id, [checker.flake(self.commit)]))
        if finding.base_is_red:
            return checker.blocked_by_base()
        remedy = f"mend it in {self._task.directory}, and land it again"
        run = checker.latest_run(self.commit)
        return None if finding.passed else run.as_failure(self.where, remedy)

    def passes(self, commit: str, how: str) -> bool:
        return self.checker.passes(commit, f"task {self._task.id} {how}", self._variables)

    def _put_on_the_base(self, branch: str, earlier: Sequence[Task], work: Work) -> str | None:
        checker, task = self.checker, self._task
        git, stack = checker.checkout.git, Stack(checker.checkout, checker.base)
        unlanded = []
        try:
            for each in earlier:
                if each.landed_at or not (tip := history.tip_of(git, str(each.branch))):
                    continue
                theirs = Work(tip, history.anchors_of(git, each, [tip]))
                if stack.stage(each, theirs, squashes=True):
                    unlanded.append(each.id)
                    title = f"{branch} with {tasks_in_words(unlanded)}"
                    checker.count_as_base(stack.commit_draft(), title)
            work = work._replace(anchors=history.with_last_landing(task, work.anchors))
            return stack.commit_draft() if stack.stage(task, work, squashes=True) else stack.top
        except Conflicted:
            return None


class Examination:
    """Of the work as one commit holds it. Use `try_out` if it `needs_a_trial`, before `find`."""

    def __init__(
        self, job: Job, task: Task, repository: Repository, terms: Terms, work: Work, base: str
    ) -> None:
        """`base` is the commit that the work would land on."""
        if task.remote and job.read(lambda tx, _: remote_for_review(maps.of(tx, task))):
            hold = tuple(each for each in repository.settings.hold if each in _HELD_BEFORE_A_PUSH)
            repository = repository._replace(settings=repository.settings._replace(hold=hold))
        self._job, self._task, self._repository = job, task, repository
        self._terms, self._work = terms, work
        git = repository.git
        is_on_the_tip = list(work.anchors) == [base]  # it began there, and has merged nothing
        before = base if is_on_the_tip else since_landing(git, task, [work.tip], work.anchors)
        self._base = base
        self._change = Change(git, before, work.tip, work.noise)
        self.paths = list(self._change.files)
        if self._base != before:
            for path in self._put_on_the_base_by_hand():
                self._change.files.pop(path, None)
        self._checked_by = CheckedBy(self._change, terms.check, terms.subfolder)
        self._touches_the_check = bool(self._checked_by.harness or self._checked_by.tests)
        self._secrets = Secrets(repository.main_checkout, task.worktree)
        self._terms_digest = sha256(json.dumps(terms).encode()).hexdigest()
        self._trial = job.read(self._kept_trial) if self._touches_the_check else None

    @property
    def needs_a_trial(self) -> bool:
        return self._touches_the_check and not self._trial

    @property
    def start(self) -> str:
        """The commit from which the task's change is measured."""
        return self._change.before

    @contextmanager
    def alone(self, variables: dict[str, str]) -> Iterator[Alone]:
        """Call it with a slot. `variables` are for the check."""
        base = _base_of(self._task), self._base
        with checking(self._job, self._repository, self._terms, base) as checker:
            yield Alone(self._job, self._task, self._repository, checker, self._work, variables)

    def try_out(self, alone: Alone) -> Landing | None:
        """Run the check with the harness and the tests put back as the base has them.

        That says nothing of work that fails its own check, so such a failure is returned.
        """
        git = alone.checker.checkout.git
        before = alone.checker.base if alone.is_on_the_base else self._change.before
        change = Change(git, before, alone.commit, self._work.noise)
        parts = CheckedBy(change, self._terms.check, self._terms.subfolder)

        def commit_with(put_back: PutBack) -> str:
            return git(
                "commit-tree", "-p", alone.commit, "-m", "A trial", change.tree_with(put_back)
            )

        trial = Trial(self._terms_digest)
        for harness, tests in parts.trials():
            restored = commit_with(harness | tests)
            how = "with the base's harness and tests" if harness == parts.harness else _WITH_TESTS
            passes = partial(alone.passes, restored, how)
            if passes():
                continue
            if failure := alone.failure():
                return failure
            if not any(passes() for _ in range(self._repository.settings.reruns)):
                is_the_harness = bool(harness) and (
                    not tests or alone.passes(commit_with(tests), _WITH_TESTS)
                )
                log = alone.checker.latest_run(restored).log
                lines = self._secrets.hidden(excerpt_of(log), self._secrets.file_of)
                trial = Trial(self._terms_digest, HARNESS if is_the_harness else TESTS, log, lines)
                break
        self._trial, digest = trial, self._digest
        self._job.store(lambda tx, _: concerns.add_trial(tx, self._task.id, digest, trial))
        return None

    def find(self, message: str) -> list[Found]:
        change, settings = self._change, self._repository.settings
        evidence = Evidence(
            change,
            self._base,
            self._checked_by,
            self._trial,
            message,
            self._drafts(),
            self._secrets,
            self._unreviewed(),
            settings,
            self._repository.hooks_path,
        )
        found = list(find_concerns(evidence))
        return [*found, *self._from_children({each.kind for each in found})]

    def record(self, found: list[Found], *, is_approved: bool = False) -> list[Found]:
        """Store them in place of its earlier concerns, and return those that wait for a person."""
        if not (found or self._job.read(lambda tx, _: concerns.of_task(tx, self._task.id))):
            return []
        tree = self._change.tree_with(dict.fromkeys(self._work.noise))  # as `diff` reports it
        return self._job.store(partial(self._store, found, tree, is_approved))

    def _store(
        self,
        found: list[Found],
        tree: str | None,
        is_approved: bool,
        tx: Transaction,
        now: datetime,
    ) -> list[Found]:
        task = tasks.get(tx, self._task.id, lock=True)
        known = concerns.of_task(tx, task.id)
        # A child's concerns are held once, when its parent lands.
        may_hold = not families.base_owner(tx, task)
        approved = {each.fingerprint for each in known if each.approved}
        fresh = {each.fingerprint for each in found}
        holds_flakes = FLAKY in self._repository.settings.hold
        current = [
            *found,
            *(
                each._replace(holds=holds_flakes)
                for each in known
                if each.kind == FLAKY and each.fingerprint not in fresh
            ),
        ]
        current = [
            each._replace(
                holds=each.holds and may_hold, approved=each.fingerprint in approved, tree=tree
            )
            for each in current
        ]
        # A map may go on after a landing, and what has landed keeps its concerns.
        now_found = {each.fingerprint for each in current}
        earlier = (each for each in known if each.fingerprint not in now_found)
        landed = [each for each in earlier if task.landed_commit and not each.is_held]
        concerns.replace(tx, task.id, [*landed, *current])
        if is_approved:
            approve(tx, task, now)
        return [each for each in concerns.of_task(tx, task.id) if each.is_held]

    def _put_on_the_base_by_hand(self) -> set[str]:
        """Paths that the base has changed just as the task did. Those need nobody's leave.

        One that the base never changed may match too, if the task undoes a predecessor's work.
        """
        git, base, anchors = self._repository.git, self._base, self._work.anchors
        parted_at = git.answer("merge-base", base, *anchors) if anchors else ""
        changed = history.changed_paths(git, parted_at or self._change.before, base)
        return changed and changed - history.changed_paths(git, base, self._work.tip)

    @cached_property
    def _digest(self) -> str:
        return self._change.digest()

    def _kept_trial(self, tx: Transaction, _: datetime) -> Trial | None:
        """One that failed counts under any check, so that a laxer one does not lift a hold."""
        kept = concerns.trials_of(tx, self._task.id, self._digest)
        failed = (each for each in kept if each.blames)
        passed = (each for each in kept if each.terms == self._terms_digest)
        return next(failed, None) or next(passed, None)

    def _drafts(self) -> str:
        if self._repository.squashes or not self._secrets.file_of:
            return ""
        since = ("--no-show-signature", self._work.tip, f"^{self._base}", "--")
        return self._repository.git("log", "--format=%B", "--patch", "--no-ext-diff", *since)

    def _unreviewed(self) -> dict[str, str]:
        steps = self._job.read(lambda tx, _: read_only.unseen_edits(tx, self._task))
        worktree, changed = str(self._task.worktree), self._change.files
        return {
            path: step.node
            for step in steps
            for path, was in step.edited.items()
            if not read_only.is_undone(worktree, path, was, path in changed)
        }

    def _from_children(self, own_kinds: set[str]) -> Iterator[Found]:
        below = self._job.read(lambda tx, _: families.below(tx, self._task))
        landed = {
            each.id: each for each in below if each.landed_at and each.base == self._task.branch
        }
        if not landed:
            return
        change, hold = self._change, self._repository.settings.hold
        for id, found in self._job.read(lambda tx, _: concerns.found_in(tx, list(landed))).items():
            for each in found:
                if each.kind not in _PASSED_UP or each.kind in own_kinds:
                    continue
                now = [change.files.get(path) for path in each.paths]
                if each.paths and not any(now) and set(each.paths) <= change.files_before.keys():
                    continue  # all of its files are as the base has them again
                if each.paths and self._are_as_before(landed[id], each.paths):
                    continue
                contents = ascii([each.fingerprint, [file and file.new for file in now]])
                yield each._replace(
                    detail=f"in its child, task {id}: {each.detail}",
                    fingerprint=sha256(contents.encode()).hexdigest(),
                    holds=each.kind in hold,
                )

    def _are_as_before(self, child: Task, paths: Sequence[str]) -> bool:
        """Whether what the child did to these files has been undone since."""
        if not child.landed_commit:
            return False
        git, before = self._repository.git, f"{child.landed_commit}^"
        changed = history.changed_paths(git, before, self._work.tip)
        by_the_child = history.changed_paths(git, before, child.landed_commit)
        # If it landed twice, this commit may not be the one that changed them.
        return changed.isdisjoint(paths) and by_the_child.issuperset(paths)


def held_for(found: Sequence[Found], task_id: int, node: str | None, location: Location) -> Landing:
    """How a landing ends for concerns that wait for a person. `node` is the one that asked."""
    command = location.command
    kinds = ", ".join(dict.fromkeys(each.kind for each in found))
    if node:
        approve = command("resume", task_id, "--at", node)
    else:
        approve = command("land", task_id, "--approve", str(found[0].tree)[:SHORT_COMMIT])
    lines = [concern_in_a_line(each.kind, each.detail, each.paths) for each in found]
    return Landing(
        Result.BLOCKED,
        f"it is held for a person: {kinds}",
        f"a person reads `{command('diff', task_id)}`, and if that is as it should be: {approve}",
        cause=Cause.HELD,
        report="\n".join(lines),
        gist=lines[0],
    )
