"""A pull request's branch: taking others' commits from it, and pushing the task's work to it.

What is new goes out as one commit, and that commit then replaces the drafts on the task's own
branch. So git alone shows what is left to push, wherever we were killed.
"""

import os
from collections.abc import Sequence

from os_sdlc.ledger import families, landings, maps
from os_sdlc.ledger.landings import Published
from os_sdlc.model import Task
from os_sdlc.text import quoted
from os_sdlc.workflow.kinds.base import NodeJob
from os_sdlc.workflow.landing import messages
from os_sdlc.workflow.landing.batch import refuse_unpushed_commits
from os_sdlc.workflow.landing.checks import checking, failure_report, repository_of, terms_of
from os_sdlc.workflow.landing.examine import Examination, held_for
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.workflow.landing.rounds import MOST_ATTEMPTS
from os_sdlc.workflow.landing.task_worktree import in_worktree, lacks_a_predecessor
from os_sdlc.worktrees.byproducts import noise_in
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import Blocked, Landing, Result
from os_sdlc.worktrees.landing.stack import COMMIT_HOOKS, PUSH_HOOKS, Stack, Work
from os_sdlc.worktrees.landing.task_work import TaskWork


class ReviewBranch:
    """A merge that conflicts is left open in the worktree, and raises `Conflicted`."""

    def __init__(self, job: NodeJob, task: Task, remote: str) -> None:
        """`task` has the worktree, and `remote` gets the push."""
        self._job, self._task = job, task
        self._repository = repository_of(task, job.ledger.location)
        self.git = self._repository.git
        self._remote = self._repository.remote(remote, job.should_stop)
        map = job.read(lambda tx, _: maps.of(tx, task))
        self._terms = terms_of(task, map.vars.get("check", ""), map.prepare)

    def free_name(self) -> str:
        """The name of the task's branch, unless someone else's has that on the remote."""
        name = str(self._task.branch)
        if not (theirs := self._remote.fetch(name)):
            return name
        is_ours = self.git.is_ancestor(theirs, self._tip())
        is_ours &= not self.git.is_ancestor(theirs, self.fetch_base())
        return name if is_ours else f"{name}-{os.urandom(2).hex()}"

    def fetch_base(self) -> str:
        return self._repository.fetch(self._task.base_branch, self._job.should_stop)

    def require_fit_base(self, published: Published, name: str) -> None:
        """Taking a base that lacks commits of the old one would undo them in our next commit.

        That is right only if the old one is gone, as it is after a squash into the new one.
        """
        task = self._task
        into = self._repository.remote(str(task.remote), self._job.should_stop)
        old, head = into.fetch(str(task.base)), self._remote.fetch(published.branch)
        base, shared = into.fetch_base(name), self.git.answer("merge-base", old, head)
        if shared and not self.git.is_ancestor(shared, base):
            raise Blocked(
                f"its base was changed to {name}, but it is built on commits of {task.base}",
                f"change that back, or rebase {published.branch} onto {name} and push it; "
                "then send the task there again",
            )

    def catch_up(self, published: Published) -> str:
        """Take what others have pushed, and return the remote's commit. Nothing is pushed."""
        with in_worktree(self._job, self._task, self._repository) as work:
            work.recovery.clear_up()
            return self._take_theirs(work, published)

    def push(self, published: Published, *, takes_base: bool = False) -> str | Landing:
        """Return the commit that the remote then has; or why nothing is pushed."""
        for _ in range(MOST_ATTEMPTS):
            base = self.fetch_base()
            earlier = self._job.read(lambda tx, _: all_predecessors(tx, self._task))
            with in_worktree(self._job, self._task, self._repository) as work:
                work.commit()
                head = self._take_theirs(work, published)
                if takes_base or (not head and any(map(self._was_merged_since, earlier))):
                    carries_others = lacks_a_predecessor(self._job, self.git, self._task, base)
                    work.take_base(base, squashes=not carries_others)
                if pushed := self._push_work(work, published, head, base, earlier):
                    return pushed
        message = f"someone else pushed to {published.branch} first, {MOST_ATTEMPTS} times in a row"
        raise Blocked(message, "try again when that is over")

    def _tip(self) -> str:
        return history.tip_of(self.git, str(self._task.branch))

    def _was_merged_since(self, predecessor: Task) -> bool:
        """Its commits would then show in our pull request as if they were new."""
        merged = predecessor.base == self._task.base and predecessor.landed_commit
        return bool(merged and not history.holds_commit(self.git, self._tip(), merged))

    def _take_theirs(self, work: TaskWork, published: Published) -> str:
        git, tip, pushed = self.git, self._tip(), published.pushed
        head = self._remote.fetch(published.branch)
        # Git says where the branch is. What the forge shows may be from before our last push.
        was_rewound = pushed and head not in ("", pushed) and git.is_ancestor(head, pushed)
        if was_rewound and git.is_ancestor(str(pushed), tip):
            if tip != pushed:  # the newer work may need what they removed
                rebase = f"git -C {quoted(str(self._task.worktree))} rebase --onto {head} {pushed}"
                raise Blocked(
                    f"someone removed commits from {published.branch}, and new work is on top",
                    f"take them out of the task, and send the task there again: {rebase}",
                )
            work.move_to(head)
            return head
        if not head or git.is_ancestor(head, tip):
            return head
        if tip == pushed or git.is_ancestor(tip, head):
            work.move_to(head)
            return head
        theirs = head
        if pushed and not git.is_ancestor(pushed, head):  # they rebased it, or amended it
            parents = ("-p", head, "-p", pushed)
            theirs = git("commit-tree", *parents, "-m", "A stand-in", f"{head}^{{tree}}")
        work.commit()
        work.merge(theirs, f"Merge what others pushed to {published.branch}")
        return head

    def _push_work(
        self, work: TaskWork, published: Published, head: str, base: str, earlier: Sequence[Task]
    ) -> str | Landing | None:
        """Return None if someone else pushed first."""
        job, task, git, tip = self._job, self._task, self.git, self._tip()
        if tip == head:
            return head
        public = self._public_commits(tip, [base, *filter(None, [head])], earlier)
        parents = self._parents_for(tip, public, head, base)
        own = Work(tip, history.anchors_of(git, task, [tip]), noise_in(str(task.worktree)))
        examination = Examination(job, task, self._repository, self._terms, own, base)
        if not (head or examination.paths):
            return history.NOTHING
        if parents == [head] and history.have_one_tree(git, head, tip):
            work.move_to(head)
            return head
        message = self._message(published, tip, parents, is_a_merge=bool(head and parents[1:]))
        if held := self._held(examination, message, head, tip):
            return held
        with (
            job.slot(f"a commit for {published.branch}"),
            checking(job, self._repository, self._terms, (task.base_branch, base)) as checker,
        ):
            stack, variables = Stack(checker.checkout, parents[0]), {}
            stack.stage_whole(own, parents[1:])
            if stack.has_hooks((*COMMIT_HOOKS, *PUSH_HOOKS)):  # they may need what it installs
                if not checker.prepare_for_a_commit():
                    return _prepare_failed(job.logs)
                variables = checker.environment()
            commit = stack.commit(message, variables, job.should_stop)
            work.move_to(commit)
            has_pushed = self._remote.push(
                stack.with_hooks(variables), commit, published.branch, head
            )
        return commit if has_pushed else None

    def _public_commits(self, tip: str, theirs: list[str], earlier: Sequence[Task]) -> list[str]:
        """What others have already. Raise if the task holds more than these and its own work."""
        git, unlanded = self.git, [each for each in earlier if each.branch and not each.landed_at]
        known = self._job.read(lambda tx, _: landings.published(tx, [each.id for each in unlanded]))
        public = [*theirs, *filter(None, (each.pushed for each in known.values()))]
        refuse_unpushed_commits(git, self._task, tip, public)
        for each in unlanded:
            held = git.answer("merge-base", f"refs/heads/{each.branch}", tip)
            if held and git("rev-list", "--no-merges", "--max-count=1", held, "--not", *public):
                land = self._job.ledger.location.command(
                    "land", each.id, "--push", self._task.remote
                )
                message = f"it holds work of task {each.id}, which is in no pull request"
                raise Blocked(message, f"open one for that, or land it: {land}")
        return public

    def _parents_for(self, tip: str, public: Sequence[str], head: str, base: str) -> list[str]:
        """The newest of the public commits that the work holds; the branch's own comes first."""
        listed = self.git("rev-list", "--boundary", tip, "--not", *public).split()
        below = [each.removeprefix("-") for each in listed if each.startswith("-")] or [tip]
        newest = self.git("merge-base", "--independent", *below).split()
        return sorted(newest, key=lambda each: (each != head, not self.git.is_ancestor(each, base)))

    def _message(
        self, published: Published, tip: str, parents: Sequence[str], *, is_a_merge: bool
    ) -> str:
        task, since = self._task, published.pushed_by
        unpushed = (tip, "--not", *parents, *filter(None, [published.pushed]), "--")
        children = self._job.read(lambda tx, _: families.below(tx, task))
        of_a_failed_push = ("log", "-1", "--no-show-signature", "--grep=^Task: ", "--format=%B")
        message = (
            self._job.read(lambda tx, _: messages.proposed_in_handoffs(tx, task, since))
            or messages.of_the_only_commit(self.git, task, tip, children, parents)
            or self.git(*of_a_failed_push, *unpushed)
            or (history.merge_subject(task) if is_a_merge else messages.from_the_task(task))
        )
        return messages.with_trailer(message, task)

    def _held(self, examination: Examination, message: str, head: str, tip: str) -> Landing | None:
        """What the remote has already needs nobody's leave."""
        found = examination.find(message)
        if head:
            new = {each.path for each in history.differences(self.git, head, tip)}
            found = [
                each._replace(holds=False) if each.paths and new.isdisjoint(each.paths) else each
                for each in found
            ]
        if held := examination.record(found):
            return held_for(held, self._job.task.id, self._job.node.name, self._job.ledger.location)
        return None


def _prepare_failed(logs: Sequence[str]) -> Landing:
    report = failure_report(logs[-1]) if logs else "A submodule could not be fetched."
    detail = "the clean checkout could not be prepared for the git hooks"
    gist = report.partition("\n")[0]
    return Landing(Result.CHECK_FAILED, detail, report=report, gist=gist, is_mendable=True)
