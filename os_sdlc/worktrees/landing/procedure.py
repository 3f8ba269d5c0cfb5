"""One landing, step by step: commit, merge, make the commit that would land, check it, move."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from os_sdlc.errors import Problem, as_problem
from os_sdlc.model import PASS, Outcome, Task
from os_sdlc.system.checkouts import is_among, is_checkout
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.system.locks import discard
from os_sdlc.text import one_line, quoted
from os_sdlc.worktrees import create, furnish, unsaved
from os_sdlc.worktrees.commit import (
    STRATEGY,
    Change,
    changes_in,
    commit,
    is_byproduct,
    is_merging,
    listed_byproducts,
    record_byproducts,
    record_byproducts_after_kills,
    return_to_branch,
    stage,
    with_identity,
    work_tree,
)
from os_sdlc.worktrees.landing import conflicts, history
from os_sdlc.worktrees.landing.checkouts import (
    checkouts_of,
    refuse_what_is_under_way,
    untracked_in_the_way,
)
from os_sdlc.worktrees.landing.history import Difference
from os_sdlc.worktrees.landing.local_base import Base, Fence, Move
from os_sdlc.worktrees.landing.recovery import Doing, Phase, WorktreeRecovery
from os_sdlc.worktrees.landing.results import Blocked, Conflict, Landing, Result, Stopped, some_of

# Entries in the worktree's journal, which outlast one landing.
_UNPREPARED, _REVIEWED = "unprepared", "reviewed"
# Each is named outright, so that no setting of the user's makes this something else than a merge.
_MERGE = ("merge", "--quiet", "--no-autostash", "--no-edit", "--no-ff", "--no-squash", "--commit")


class ScriptRunner(Protocol):
    """Who runs the scripts. `workflow/kinds/job.py` explains each part."""

    def run_script(self, script: str, *, locks: Sequence[int] = ()) -> Outcome: ...
    def should_stop(self) -> bool: ...
    def say(self, news: str) -> None: ...


class LandingSpec(NamedTuple):
    """What to land, and on what terms."""

    task: Task
    check: str
    prepare: str | None
    message: str
    main_checkout: str
    fence: Fence
    once_on_base: Sequence[str] = ()  # commits that the task may hold, and the base must still
    expect: str | None = None
    protected: Sequence[str] = ()  # the names of folders that the work may not change
    if_protected: str = ""  # the remedy


class _Ended(Exception):
    def __init__(self, landing: Landing) -> None:
        self.landing = landing


class Lander:
    """For whoever has the base's turn, and holds the worktree's journal."""

    def __init__(
        self,
        order: LandingSpec,
        git: Git,
        base: Base,
        bench: WorktreeRecovery,
        supervisor: ScriptRunner,
    ) -> None:
        self._order, self._task = order, order.task
        self._git, self._worktree = with_identity(git), git.directory
        # The user's hooks may take any time, so the commands that run them can be stopped.
        self._hooked = self._git._replace(should_stop=supervisor.should_stop)
        self._base, self._bench, self._supervisor = base, bench, supervisor
        self._seen: list[Change] = []  # what was in the worktree after the latest script

    def run(self) -> Landing:
        self._bench.clear_up(was_killed=True)
        was_killed = False
        try:
            landing = self._naming_byproducts(self._land())
            self._bench.finish()
        except _Ended as ended:
            landing = ended.landing
        except (Problem, OSError) as error:
            was_killed = isinstance(error, GitFailed) and error.was_killed
            problem = Stopped() if self._supervisor.should_stop() else as_problem(error)
            landing = Landing(Result.BLOCKED, problem.message, problem.remedy)
        with suppress(Problem, OSError):  # the next landing tries again, and says why it can't
            self._bench.clear_up(was_killed=was_killed)
        return landing._replace(set_aside=self._bench.refs_set_aside())

    def _land(self) -> Landing:
        record_byproducts_after_kills(self._worktree)
        self._commit_work()
        while True:
            if self._supervisor.should_stop():
                raise Stopped
            tip, base = self._git("rev-parse", "HEAD", f"refs/heads/{self._base.branch}").split()
            if ended := history.without_a_merge(self._git, self._task, tip, base):
                return ended
            self._refuse_a_rewound_base(base)
            merged = self._merge(tip, base)
            if history.have_one_tree(self._git, merged, base):
                return history.with_no_difference(self._git, self._task, tip, base)
            if landed := self._check_and_move(merged, base):
                return landed
            self._bench.clear_up(was_killed=False)
            self._supervisor.say(
                f"{self._base.branch} has moved, so it is merged and checked again"
            )

    def _naming_byproducts(self, landing: Landing) -> Landing:
        """Someone may have written work into one, and it goes when the worktree does."""
        seen = self._seen if landing.script else changes_in(self._git)
        if not (left_out := [each.path for each in seen if each.state == "??"]):
            return landing
        detail = f"{landing.detail}; left out, as by-products: {some_of(left_out)}"
        return landing._replace(detail=detail)

    # Committing.

    def _commit_work(self) -> None:
        git = self._git
        refuse_what_is_under_way(self._worktree, but="merge")
        changes, merging = changes_in(git), is_merging(self._worktree)
        if merging:
            self._stop_at(conflicts.still_open(git, changes, f"refs/heads/{self._base.branch}"))
        elif unmerged := [each.path for each in changes if each.is_unmerged]:
            message = (
                f"{self._worktree} has conflicts that are not from a merge: {some_of(unmerged)}"
            )
            raise Blocked(message, "mend and stage them, and land it again")
        self._refuse_work_in_other_repositories(changes)
        self._refuse_overlooked_edits()
        self._refuse_unexpected_work()
        with self._bench.phase(Phase(Doing.COMMIT)):
            return_to_branch(self._hooked, str(self._task.branch))
            stage(git, changes)
            if merging:
                self._commit(self._merge_message())
            elif changes and not git.agrees("diff-index", "--cached", "--quiet", "HEAD", "--"):
                self._commit(self._order.message)

    def _commit(self, message: str, *flags: str) -> None:
        try:
            commit(self._hooked, message, *flags)
        except GitFailed as failure:
            raise _refusal(failure, "a git hook or signing refused the commit") from None

    def _refuse_work_in_other_repositories(self, changes: list[Change]) -> None:
        """The check would see that work, and the commit would not have it."""
        for change in self._bench.uncommitted(changes):
            path = os.path.join(self._worktree, change.path)
            if os.path.islink(path) or not is_checkout(path):
                continue
            if change.state == "??":
                remedy = "remove its .git, ignore it, or add it as a submodule; then land it again"
                raise Blocked(f"{path} is a repository of its own", remedy)
            if any(each.state != "??" for each in changes_in(self._git.at(path))):
                remedy = "commit and push it there, and land it again"
                raise Blocked(f"the submodule {path} has uncommitted work", remedy)

    def _refuse_overlooked_edits(self) -> None:
        """The check would see these too, and the commit would not have them."""
        if hidden := unsaved.overlooked_edits(self._worktree):
            raise Blocked(hidden.message, f"undo them, or let them land: {hidden.remedy}")

    def _refuse_unexpected_work(self) -> None:
        if not (expected := self._order.expect):
            return
        tree = work_tree(self._worktree)
        if not tree.startswith(expected) and self._bench.journal.read(_REVIEWED) != [
            expected,
            tree,
        ]:
            message = f"its work has changed: the tree is now {tree}, not {expected}"
            raise Blocked(message, "look at its diff again")

    # Merging.

    def _refuse_a_rewound_base(self, base: str) -> None:
        branch = self._base.branch
        if dropped := history.dropped_from_base(self._git, branch, base, self._order.once_on_base):
            rebase = f"git -C {quoted(self._worktree)} rebase --onto {quoted(branch)} {dropped}"
            raise Blocked(
                f"{branch} was rewound past {dropped[:12]}, and this task would bring that back",
                f"merge that commit into {branch} again, or take it out of the task: {rebase}",
            )

    def _merge(self, tip: str, base: str) -> str:
        """Return the task's tip, once it has the base in it."""
        git = self._git
        if git.is_ancestor(base, tip):
            return tip
        self._bench.journal.write(_UNPREPARED, True)
        with self._bench.phase(Phase(Doing.MERGE, tip, base)):
            self._drop_byproducts_that_base_tracks(tip, base)
            try:
                self._hooked(*_MERGE, STRATEGY, "-m", self._merge_message(), base)
            except GitFailed as failure:
                if is_merging(self._worktree) and not failure.was_killed:
                    self._stop_at(conflicts.just_made(git, changes_in(git)))
                    git("merge", "--abort")
                raise _refusal(failure, "git, a hook or signing refused the merge") from None
            self._bench.update_submodules()
        tip, tree = git("rev-parse", "HEAD", "HEAD^{tree}").split()
        if self._order.expect:  # our own merge is no change to the work that was reviewed
            self._bench.journal.write(_REVIEWED, [self._order.expect, tree])
        return tip

    def _merge_message(self) -> str:
        return history.merge_subject(self._task, self._base.branch)

    def _drop_byproducts_that_base_tracks(self, tip: str, base: str) -> None:
        """Git would refuse to overwrite them."""
        if not (listed := listed_byproducts(self._worktree)):
            return
        coming = [each for each in history.differences(self._git, tip, base) if not each.old]
        in_the_way = untracked_in_the_way(self._worktree, coming)
        if ours := [path for path in in_the_way if is_byproduct(listed, path)]:
            tracked = set(self._git.entries("ls-files"))
            for path in set(ours) - tracked:
                discard(os.path.join(self._worktree, path))

    def _stop_at(self, found: list[Conflict]) -> None:
        if found:
            detail = f"it conflicts with {self._base.branch}"
            remedy = f"mend those files in {self._worktree}, and land it again"
            raise _Ended(Landing(Result.CONFLICT, detail, remedy, conflicts=found))

    # Checking, and moving the base.

    def _check_and_move(self, tip: str, base: str) -> Landing | None:
        """Return None if the base has moved meanwhile."""
        git, order, branch = self._git, self._order, self._base.branch
        with self._bench.phase(Phase(Doing.CHECK, tip, base)):
            commit = self._make_landing_commit(tip, base)
            changes = history.differences(git, base, commit)
            self._stop_at(conflicts.with_markers(git, (each.path for each in changes), base))
            self._refuse_protected(changes)
            checked = self._check(commit)
        with self._bench.phase(Phase(Doing.MOVE, tip, base)):
            checkouts = checkouts_of(git, branch, order.main_checkout)
            move, why = Move(branch, base, commit, checkouts), f"land {self._task.branch}"
            if not self._base.move(git, move, changes, why, order.fence):
                return None
        detail = f"it is on {branch}, as {commit[:12]}"
        return Landing(Result.LANDED, detail, commit=commit, script=checked)

    def _make_landing_commit(self, tip: str, base: str) -> str:
        git = self._git
        draft = git("commit-tree", "-p", base, "-p", tip, "-m", "Landing", f"{tip}^{{tree}}")
        git("update-ref", "-m", "landing", "HEAD", draft, tip)
        self._commit(self._order.message, "--amend")  # `commit-tree` skips hooks and signing
        return git("rev-parse", "HEAD")

    def _refuse_protected(self, changes: list[Difference]) -> None:
        if paths := [each.path for each in changes if is_among(each.path, self._order.protected)]:
            message = (
                f"it changes settings that govern agents, which needs a person: {some_of(paths)}"
            )
            raise Blocked(message, self._order.if_protected)

    def _check(self, commit: str) -> Outcome:
        worktree, prepare = self._worktree, self._order.prepare
        if not furnish.is_furnished(worktree):  # a person checked the branch out again
            for warning in create.furnish(self._git, self._order.main_checkout):
                self._supervisor.say(warning)
        self._seen = changes_in(self._git, ignored_too=True)
        if self._bench.uncommitted([each for each in self._seen if each.state != "!!"]):
            self._bench.set_aside()  # a git hook wrote it, and the check must see only the commit
        has_merged = self._bench.journal.read(_UNPREPARED)
        if prepare and (has_merged or not furnish.is_prepared(worktree, prepare)):
            self._run("prepare", prepare, commit)
            furnish.mark_prepared(worktree, prepare)
        self._bench.journal.drop(_UNPREPARED)
        return self._run("the check", self._order.check, commit)

    def _run(self, name: str, script: str, commit: str) -> Outcome:
        outcome = self._supervisor.run_script(script, locks=self._git.locks)
        before, self._seen = self._seen, changes_in(self._git, ignored_too=True)
        made = {each for each in self._seen if each.state in ("??", "!!", "A ")} - set(before)
        record_byproducts(self._worktree, [each.path for each in made])
        if self._supervisor.should_stop():
            raise Stopped
        if outcome.verdict != PASS:
            detail = f"{name} failed on the merge with {self._base.branch}: {outcome.detail}"
        elif changed := [each.path for each in self._seen if each.state not in ("??", "!!")]:
            detail = f"{name} changed tracked files: {some_of(changed)}"
        elif self._git("rev-parse", "HEAD") != commit:
            detail = f"a commit was made in the worktree while {name} ran"
        else:
            return outcome
        remedy = f"mend it in {self._task.directory}, and land it again"
        raise _Ended(Landing(Result.CHECK_FAILED, detail, remedy, script=outcome))


def _refusal(failure: GitFailed, what: str) -> Problem:
    if failure.was_killed:
        return failure
    said = one_line(failure.output[-2000:], 2000) or f"exit {failure.status}"
    return Blocked(f"{what}: {said}", "mend what it reports, and land it again")
