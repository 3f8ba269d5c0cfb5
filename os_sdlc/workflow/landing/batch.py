"""Stacking a batch: one commit for each task that can go now, on top of the one before it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from os_sdlc.concerns import protected_among
from os_sdlc.ledger import tasks
from os_sdlc.ledger.queue import Entry, Request
from os_sdlc.model import Branch, Task, TaskState
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.text import quoted
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing.admission import refuse_after_a_revert
from os_sdlc.workflow.landing.checks import Checker, Repository
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.worktrees.byproducts import edited_in
from os_sdlc.worktrees.landing import checkouts, conflicts, history
from os_sdlc.worktrees.landing.history import Difference
from os_sdlc.worktrees.landing.results import (
    Blocked,
    Conflicted,
    HookRefused,
    Landing,
    Result,
    Stopped,
    blocked_by,
    some_of,
)
from os_sdlc.worktrees.landing.stack import PUSH_HOOKS, Stack, Work


class Stacked(NamedTuple):
    entry: Entry
    task: Task
    commit: str
    changes: Sequence[Difference]
    is_draft: bool = False  # `prepare` failed, so the hooks could not run, and it must not land


class _WaitsARound(Exception):
    """What stops it may be another task of the batch, which may never land."""


class Batch:
    def __init__(
        self,
        job: Job,
        repository: Repository,
        checker: Checker,
        branch: Branch,
        end: Callable[[Entry, Landing], None],
    ) -> None:
        """`end` is told of each task whose landing ends before any check."""
        self._job, self._repository, self._checker = job, repository, checker
        self._git, self._branch, self._end = repository.git, branch, end
        self._is_prepared = False

    def stack(self, entries: Sequence[Entry], *, prepare_each: bool = False) -> list[Stacked]:
        """Those that are left out have ended, or go in a later round."""
        self._stack = Stack(self._checker.checkout, self._checker.base)
        self._is_prepared, self._edited = False, self._users_edits()
        stacked: list[Stacked] = []
        waiting: set[int] = set()
        resolving: set[str] = set()
        for entry in entries:
            request = entry.request
            if self._job.should_stop():
                raise Stopped
            if waiting.intersection(request.after) or resolving.intersection(request.paths):
                waiting.add(entry.task_id)
                continue
            try:
                result = self._put_on(stacked, entry, prepare_each)
            except _WaitsARound:
                result = None
                waiting.add(entry.task_id)
            if isinstance(result, Stacked):
                stacked.append(result)
                if result.is_draft:
                    break
                continue
            if result:
                self._end(entry, result)
                resolving.update(each.path for each in result.conflicts if request.dispatch_id)
            self._stack.drop()
            self._is_prepared = False
        return stacked

    def has_passed_alone(self, stacked: Stacked) -> bool:
        stack = Stack(self._checker.checkout, self._checker.base)
        try:
            stack.stage(stacked.task, _work_of(stacked.entry, stacked.task), squashes=True)
        except Conflicted:
            return False
        return not stacked.entry.request.after and self._checker.has_passed(stack.commit_draft())

    def users_checkouts(self) -> list[str]:
        """Those that have the base checked out."""
        mains = self._repository.main_checkout, self._job.ledger.location.root
        return checkouts.checkouts_of(self._git, self._branch.name, mains)

    def git_for_a_push(self, commit: str) -> Git:
        """In the clean checkout, which is made ready if the user has a pre-push hook."""
        if not self._stack.has_hooks(PUSH_HOOKS):
            return self._stack.with_hooks({})
        self._checker.checkout.move_to(commit)
        self._checker.prepare_for_a_commit()
        return self._stack.with_hooks(self._checker.environment())

    def any_is_obstructed(self, stacked: Sequence[Stacked]) -> bool:
        self._edited = self._users_edits()
        try:
            for each in stacked:
                self._refuse_to_overwrite(each.changes)
        except Blocked:
            return True
        return False

    def _put_on(self, below: Sequence[Stacked], entry: Entry, prepare: bool) -> Stacked | Landing:
        request = entry.request
        task = self._job.read(lambda tx, _: tasks.get(tx, entry.task_id))
        task = task._replace(remote=request.remote)
        if task.landed_commit and task.landed_tip == request.tip:
            return history.already_on(task, task.landed_commit)
        try:
            self._refuse_to_go_first(entry, task, {each.task.id for each in below})
            if not (changes := self._stage(entry, task)):
                if below:
                    raise _WaitsARound
                return self._with_nothing_to_add(entry, task)
            self._refuse_markers(changes, request.tip)
            self._refuse_to_overwrite(changes)
            # A submodule left at its old commit would be taken for one of a hook's fixes.
            self._is_prepared &= not any(each.is_submodule for each in changes)
            commit = self._commit(request.message, prepare)
            if commit and self._is_prepared and (joined := self._joined(commit, request)):
                self._stack.take_back()
                if below:
                    raise _WaitsARound
                detail = f"`prepare` or a git hook changes protected files: {some_of(joined)}"
                return Landing(Result.BLOCKED, detail, "land it again", commit, joined=joined)
        except Conflicted as conflicted:
            if below:
                raise _WaitsARound from None
            detail = f"it conflicts with {self._branch}"
            return Landing(Result.CONFLICT, detail, conflicts=conflicted.conflicts)
        except (Blocked, GitFailed) as problem:
            if self._job.should_stop() or (isinstance(problem, GitFailed) and problem.was_killed):
                raise
            if below and isinstance(problem, HookRefused | GitFailed):
                raise _WaitsARound from None
            return blocked_by(problem)
        if not commit and below:
            raise _WaitsARound
        return Stacked(entry, task, commit or self._stack.commit_draft(), changes, not commit)

    def _stage(self, entry: Entry, task: Task) -> list[Difference]:
        """Stage its change. That may touch only the paths in which concerns were looked for."""
        request, top = entry.request, self._stack.top
        squashes = self._repository.squashes or request.is_revert
        if not squashes:
            self._refuse_a_rewound_base(task, request.tip)
            # A merge would bring those commits too, and nobody has examined them.
            squashes = history.begins_off_the_base(self._git, request.anchors, top)
        changes = self._stack.stage(task, _work_of(entry, task), squashes=squashes)
        is_examined = request.is_revert or set(request.paths) >= {each.path for each in changes}
        if not (is_examined or self._git.is_ancestor(top, request.tip)):
            # The base may have renamed its files. So it takes the base, and is examined again.
            raise Conflicted([])
        return changes

    def _commit(self, message: str, must_prepare: bool) -> str | None:
        """Return None if `prepare` failed. A hook may need what it installs."""
        has_hooks = self._stack.has_hooks()
        prepares = must_prepare or (has_hooks and not self._is_prepared)
        if prepares and not self._checker.prepare_for_a_commit():
            return None
        self._is_prepared |= prepares
        variables = self._checker.environment() if has_hooks else {}
        commit = self._stack.commit(message, variables, self._job.should_stop)
        if has_hooks:
            self._stack.forget_unstaged()
        return commit

    def _joined(self, commit: str, request: Request) -> list[str]:
        """The protected paths that its commit has, and the work that was examined had not."""
        paths = history.changed_paths(self._git, f"{commit}^", commit)
        if request.is_revert or not (paths := paths - {*request.paths, *request.noise}):
            return []
        return protected_among(paths, self._repository.settings, self._repository.hooks_path)

    def _with_nothing_to_add(self, entry: Entry, task: Task) -> Landing:
        git, request, base = self._git, entry.request, self._checker.base
        if request.is_revert:
            return Landing(Result.REVERTED, f"{self._branch} has none of its change any more")
        landing = history.without_a_merge(git, task, request.tip, base)
        landing = landing or history.with_no_difference(git, task, request.paths, base)
        if landing.result == Result.NOTHING and history.has_a_stash(git, str(task.branch)):
            show = f"git -C {quoted(str(task.worktree))} stash list"
            remedy = f"apply that stash in its worktree, or drop it, and land it again: {show}"
            raise Blocked(f"it changed nothing, but left a stash on {task.branch}", remedy)
        return landing

    def _refuse_to_go_first(self, entry: Entry, task: Task, below: set[int]) -> None:
        ids = [id for id in entry.request.after if id not in below]
        earlier = self._job.read(lambda tx, _: tasks.with_ids(tx, ids)) if ids else []
        command = self._job.ledger.location.command
        if entry.request.is_revert:
            if left := [each.id for each in earlier if not each.reverted_at]:
                message = f"task {left[0]} came after it, and is not reverted"
                raise Blocked(message, f"revert that first: {command('revert', *left, task.id)}")
            return
        refuse_after_a_revert(self._job, earlier)
        unlanded = [
            each
            for each in earlier
            if not each.landed_commit
            and (each.active or not each.landed_at)
            and history.has_unlanded_work(self._git, each._replace(base=each.base or task.base))
        ]
        if not (ids := [each.id for each in unlanded]):
            return
        message = f"it comes after work that has not landed: task {', '.join(map(str, ids))}"
        for each in unlanded:
            if each.state != TaskState.COMPLETE:
                status = command("implementation-status", each.id)
                remedy = f"that must complete first; see what it needs: {status}"
                raise Blocked(message, remedy, {"tasks": ids})
        raise Blocked(message, f"land that first: {command('land', *ids)}", {"tasks": ids})

    def _refuse_a_rewound_base(self, task: Task, tip: str) -> None:
        """A merge commit brings all of the task's history along."""
        if task.remote:
            refuse_unpushed_commits(self._git, task, tip, [self._branch.ref])
        if earlier := self._job.read(lambda tx, _: all_predecessors(tx, task)):
            # Its start may then be a merge that never was on the base.
            once_on_it = [each.landed_commit for each in earlier if each.base == task.base]
        else:
            once_on_it = [task.start_commit] if task.start_ref == task.base else []
        known = list(filter(None, once_on_it))
        if dropped := history.dropped_from_base(self._git, task, tip, known):
            branch, worktree = str(self._branch), quoted(str(task.worktree))
            rebase = f"git -C {worktree} rebase --onto {quoted(branch)} {dropped}"
            raise Blocked(
                f"{branch} was rewound past {dropped[:12]}, and this task would bring that back",
                f"merge that commit into {branch} again, or take it out of the task: {rebase}",
            )

    def _refuse_markers(self, changes: Sequence[Difference], tip: str) -> None:
        git, paths = self._checker.checkout.git, (each.path for each in changes)
        if marked := conflicts.with_markers(git, paths, self._checker.base, tip):
            raise Conflicted(marked)

    def _users_edits(self) -> dict[str, set[str]]:
        found = [] if self._branch.remote else self.users_checkouts()  # those only follow a push
        for each in found:
            checkouts.refuse_what_is_under_way(self._git.at(each))
        return {each: edited_in(each) for each in found}

    def _refuse_to_overwrite(self, changes: Sequence[Difference]) -> None:
        for checkout, edited in self._edited.items():
            checkouts.refuse_to_overwrite(checkout, edited, changes)


def refuse_unpushed_commits(git: Git, task: Task, tip: str, public: Sequence[str]) -> None:
    if unpushed := history.unpushed_in(git, task, tip, public):
        onto, worktree = quoted(str(task.base_branch)), quoted(str(task.worktree))
        rebase = f"git -C {worktree} rebase --onto {onto} {unpushed}"
        raise Blocked(
            f"it is built on {unpushed[:12]} of your {task.base}, which you have not pushed",
            f"push that yourself, or take it out of the task: {rebase}",
        )


def _work_of(entry: Entry, task: Task) -> Work:
    request = entry.request
    anchors = request.anchors
    if not request.is_revert:
        anchors = history.with_last_landing(task, anchors)
    return Work(request.tip, anchors, request.noise)
