"""A task's worktree around its landing: committing its work, and giving it the base."""

import os
from collections.abc import Sequence

from os_sdlc.model import Task
from os_sdlc.system.checkouts import is_checkout, repository_of
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.system.locks import discard
from os_sdlc.worktrees import commit, furnish, unsaved
from os_sdlc.worktrees.byproducts import ByProducts, undo_noise
from os_sdlc.worktrees.commit import MERGE, STRATEGY, Change, changes_in, is_merging
from os_sdlc.worktrees.diff import own_change
from os_sdlc.worktrees.landing import conflicts, history
from os_sdlc.worktrees.landing.checkouts import refuse_what_is_under_way, untracked_in_the_way
from os_sdlc.worktrees.landing.recovery import Doing, Journal, WorktreeRecovery
from os_sdlc.worktrees.landing.results import Blocked, Conflicted, some_of

_REVIEWED = "reviewed"  # in the journal: a tree that was read, and what our own merge made of it


class TaskWork:
    """For whoever holds the worktree's journal. `git` is for bookkeeping, in the worktree."""

    def __init__(self, git: Git, task: Task, journal: Journal) -> None:
        self._git, self._task, self._worktree = git, task, git.directory
        self.recovery = WorktreeRecovery(git, task, journal)

    def commit(self, expected_tree: str | None = None) -> tuple[str, list[str]]:
        """Commit all the work on the task's branch. Return that commit, and what was left out."""
        git, task = self._git, self._task
        self.recovery.clear_up()
        refuse_what_is_under_way(git, but="merge")
        merging = is_merging(self._worktree)
        # Otherwise a merge would bring back what the task took out of that commit.
        if not merging and (start := history.amended_start(git, task)):
            with self.recovery.phase(Doing.COMMIT):
                commit.return_to_branch(git, str(task.branch))
                git("reset", "--quiet", "--soft", *start, "--")
        changes = changes_in(git)
        work = commit.work_among(self._worktree, changes)
        if merging and (left := conflicts.still_open(git, changes, task.base_branch.ref)):
            raise Conflicted(left)
        if not merging and (unmerged := [each.path for each in changes if each.is_unmerged]):
            message = (
                f"{self._worktree} has conflicts that are not from a merge: {some_of(unmerged)}"
            )
            raise Blocked(message, "mend and stage them, and land it again")
        self._refuse_work_in_other_repositories(work)
        if hidden := unsaved.overlooked_edits(self._worktree):
            raise Blocked(hidden.message, f"undo them, or let them land: {hidden.remedy}")
        if expected_tree and not self.is_the_tree(expected_tree):
            tree = own_change(task, with_patch=False).tree
            message = f"its work has changed: the tree is now {tree}, not {expected_tree}"
            raise Blocked(message, "look at its diff again")
        left_out = sorted({each.path for each in changes} - {each.path for each in work})
        if not (work or merging):
            tip, _, branch = git.answer("rev-parse", "HEAD", "--abbrev-ref", "HEAD").partition("\n")
            if branch == task.branch:
                return tip, left_out
        with self.recovery.phase(Doing.COMMIT):
            commit.return_to_branch(git, str(task.branch))
            message = history.merge_subject(task) if merging else commit.subject_of(task.text)
            commit.commit_changes(git, work, message)
        return git("rev-parse", "HEAD"), left_out

    def is_the_tree(self, expected: str) -> bool:
        """Whether the work is the tree that `diff` reported, or our own merge of that."""
        tree = str(own_change(self._task, with_patch=False).tree)
        is_our_merge = self.recovery.journal.read(_REVIEWED) == [expected, tree]
        return tree.startswith(expected) or is_our_merge

    def snapshot(self) -> str:
        """A commit of all the work, as it is now. No file, ref or index of the task's changes."""
        self.recovery.clear_up()
        heads = ["HEAD", "MERGE_HEAD"] if is_merging(self._worktree) else ["HEAD"]
        heads += history.amended_start(self._git, self._task)
        parents = (word for head in heads for word in ("-p", head))
        tree = commit.work_tree(self._git)
        return self._git("commit-tree", *parents, "-m", "The work so far", tree)

    def take_base(self, base: str, *, squashes: bool, expected_tree: str | None = None) -> bool:
        """Merge `base` into the committed work, and return whether that brought anything.

        With `squashes`, the result is the base and the task's own change, and nothing else that
        it began from. If they conflict, the merge is left open.
        """
        git = self._git
        tip = git("rev-parse", "HEAD")
        if git.is_ancestor(base, tip) and not squashes:
            return False
        if history.has_taken(git, self._task, tip, base):
            return False
        if squashes:
            anchors = history.anchors_of(git, self._task, [tip])
            base = history.knowing_anchors(
                git, self._task, base, history.with_last_landing(self._task, anchors)
            )
        self.merge(base, history.merge_subject(self._task))
        if expected_tree:  # our own merge is no change to the work that was reviewed
            self.recovery.journal.write(_REVIEWED, [expected_tree, git("rev-parse", "HEAD^{tree}")])
        return True

    def take_files(self, source: str, paths: Sequence[str]) -> None:
        """Stage them as the commit `source` has them. One that it lacks is removed."""
        literal = (f":(literal){path}" for path in paths)
        with self.recovery.phase(Doing.COMMIT):
            self._git("checkout", "--quiet", "--no-overlay", source, "--", *literal)

    def abort_merge(self) -> None:
        with self.recovery.phase(Doing.COMMIT):
            self._git("merge", "--abort")

    def merge(self, other: str, message: str) -> None:
        """Into the committed work. If they conflict, the merge is left open."""
        git, how = self._git, ("--no-ff", "--no-squash", "--commit")
        furnish.mark_unprepared(self._worktree)
        undo_noise(git)
        with self.recovery.phase(Doing.MERGE):
            self._drop_byproducts_tracked_by(other)
            try:
                with commit.making_way_for(git, other):
                    git(*MERGE, STRATEGY, *how, "-m", message, other)
            except GitFailed as failure:
                if not is_merging(self._worktree) or failure.was_killed:
                    raise
                if found := conflicts.just_made(git, changes_in(git)):
                    raise Conflicted(found) from None
                git("merge", "--abort")  # it merged, and could not be signed
                raise
            furnish.update_submodules(git, repository_of(self._worktree))

    def move_to(self, commit: str) -> None:
        """For a commit that has all of the branch's work. What is uncommitted stays."""
        git = self._git
        if history.have_one_tree(git, "HEAD", commit):
            with self.recovery.phase(Doing.COMMIT):
                git("update-ref", "-m", "as it is pushed", "HEAD", commit)
            return
        furnish.mark_unprepared(self._worktree)
        undo_noise(git)
        with self.recovery.phase(Doing.COMMIT):
            self._drop_byproducts_tracked_by(commit)
            git("update-index", "-q", "--refresh")
            git("reset", "--quiet", "--keep", commit, "--")
            furnish.update_submodules(git, repository_of(self._worktree))

    def _refuse_work_in_other_repositories(self, work: Sequence[Change]) -> None:
        """No commit of the task's could hold that work."""
        for change in work:
            path = os.path.join(self._worktree, change.path)
            if os.path.islink(path) or not is_checkout(path):
                continue
            if change.state == "??":
                remedy = "remove its .git, ignore it, or add it as a submodule; then land it again"
                raise Blocked(f"{path} is a repository of its own", remedy)
            if any(each.state != "??" for each in changes_in(self._git.at(path))):
                remedy = "commit and push it there, and land it again"
                raise Blocked(f"the submodule {path} has uncommitted work", remedy)

    def _drop_byproducts_tracked_by(self, other: str) -> None:
        """Git would refuse to overwrite them."""
        coming = [each for each in history.differences(self._git, "HEAD", other) if not each.old]
        byproducts = ByProducts(self._worktree)
        in_the_way = untracked_in_the_way(self._worktree, coming)
        if ours := {path for path in in_the_way if path in byproducts}:
            for path in ours.difference(self._git.entries("ls-files")):
                discard(os.path.join(self._worktree, path))
