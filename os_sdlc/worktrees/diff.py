"""A task's own change, without what came from its base or its predecessors.

Only git's plumbing is used, which the user's diff settings don't reach. No file, ref or index of
theirs changes.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.model import Task, TaskState
from os_sdlc.system import checkouts
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.system.git import git as run_git
from os_sdlc.text import quoted
from os_sdlc.worktrees import commit
from os_sdlc.worktrees.byproducts import noise_in
from os_sdlc.worktrees.landing.history import (
    anchors_of,
    changed_paths,
    holds_commit,
    merge_subject,
    tip_of,
)
from os_sdlc.worktrees.registry import is_connected, move_aside

_DIFF = (
    *("-c", "core.quotePath=false", "-c", "diff.suppressBlankEmpty=false"),
    *("diff-tree", "-r", "--find-renames", "-l1000", "--ignore-submodules=none"),
)


def baseline(git: Git, task: Task, heads: list[str], anchors: Sequence[str] = ()) -> str:
    """A commit or a tree. `heads` are the task's commit, and any that is being merged into it."""
    anchors = anchors or anchors_of(git, task, heads)
    # A base that was merged in by hand lacks the work of the predecessors that have yet to land.
    start = next((each for each in anchors[::-1] if git.is_ancestor(anchors[0], each)), None)
    taken = _taken_from_base(git, task, heads)
    if not (start and taken):
        return start or taken or heads[0]
    if git.is_ancestor(taken, start):
        return start
    # The start is often a merge of predecessors, which have all landed since.
    if not git("rev-list", "--no-merges", "--max-count=1", start, f"^{taken}"):
        return taken
    return _merged_tree(git, start, taken)


def since_landing(git: Git, task: Task, heads: list[str], anchors: Sequence[str] = ()) -> str:
    """The baseline of the work that has yet to land. A map may go on after a landing."""
    tip, landed = task.landed_tip, task.landed_commit
    # Once it has taken a base that has its landing, that base is the later of the two.
    if tip and landed and not any(holds_commit(git, head, landed) for head in heads):
        return tip
    return baseline(git, task, heads, anchors)


def committed_paths(task: Task) -> set[str]:
    """Those that its own commits change, and those of its children that have landed."""
    git = Git(str(task.worktree))
    return changed_paths(git, baseline(git, task, ["HEAD"]), "HEAD")


def _taken_from_base(git: Git, task: Task, heads: list[str]) -> str:
    """The newest commit of the base that the task holds."""
    base = task.base_branch.ref
    if not task.base:  # then it most likely follows the main checkout
        main = git.at(task.repository or checkouts.repository_of(git.directory))
        base = main.answer("rev-parse", "--verify", "--quiet", "HEAD")
    shared = git.answer("merge-base", base, *heads)
    if shared == (git("rev-parse", "HEAD") if heads[0] == "HEAD" else heads[0]):
        # The base holds the whole branch. If it was merged in, look at the base before that.
        since = git("rev-list", "--first-parent", "--parents", base, f"^{shared}").splitlines()
        before = [*since[-1].split(), shared][1] if since else shared
        return before if before != shared else ""
    return shared


def _merged_tree(git: Git, start: str, taken: str, ancestor: str = "") -> str:
    """The merge of the two, made with no checkout. Where they conflict, the base's side counts."""
    ancestor = ancestor or git.answer("merge-base", start, taken) or git("mktree")
    with tempfile.TemporaryDirectory(prefix="os-sdlc-") as folder:
        git = git.with_variables(GIT_INDEX_FILE=os.path.join(folder, "index"))
        git("read-tree", "-i", "-m", "--aggressive", ancestor, start, taken)
        unmerged: dict[str, list[list[str]]] = {}
        for entry in git.entries("ls-files", "--unmerged"):
            about, _, path = entry.partition("\t")
            unmerged.setdefault(path, []).append(about.split())
        entries = []
        for path, sides in unmerged.items():
            mode, blob, _ = sides[-1]
            if len(sides) == 3:
                blob = _merged_blob(git, folder, [side[1] for side in sides]) or blob
            entries.append(f"{mode} {blob}\t{path}\0")
        git("update-index", "-z", "--index-info", stdin="".join(entries))
        return git("write-tree")


def _merged_blob(git: Git, folder: str, blobs: list[str]) -> str | None:
    """From the ancestor's, the start's and the base's. None unless all three are text."""
    ancestor, start, taken = paths = [os.path.join(folder, f"side-{side}") for side in range(3)]
    try:
        for path, blob in zip(paths, blobs, strict=True):
            with open(path, "wb") as file:
                file.write(os.fsencode(run_git(git.directory, "cat-file", "blob", blob)))
        git("merge-file", "--theirs", start, ancestor, taken)
    except GitFailed:
        return None
    return git("hash-object", "-w", "--no-filters", start)


class ChangedFile(NamedTuple):
    path: str  # from the top of the checkout; for a renamed file, its new one
    added: int | None  # None for a binary file
    removed: int | None


class OwnChange(NamedTuple):
    files: list[ChangedFile]
    patch: str
    tree: str | None  # None until its worktree has been made
    before: str | None = None  # the commit or the tree that it is measured from


def own_change(task: Task, *, with_patch: bool = True, as_merged: bool = False) -> OwnChange:
    """For a task of this machine. Once it has landed, this is what landed.

    A pull request's is what its branch holds; or with `as_merged`, what its merge brought.
    """
    changed_nothing = task.landed_at and not task.landed_commit
    checkout = _checkout(task)
    if task.lacks_its_worktree or (changed_nothing and not checkout):
        return OwnChange([], "", None)
    with _reading(checkout or _repository(task)) as git:
        if as_merged and _was_merged_as_one_commit(git, task):
            return _between(git, *landed_ends(git, task), with_patch)
        return _between(git, *_ends(git, task, has_files=bool(checkout)), with_patch)


def _was_merged_as_one_commit(git: Git, task: Task) -> bool:
    """A rebase or a fast-forward may bring several, and then only the branch shows them all."""
    if not task.pull_request or (merged := task.landed_commit) in (None, task.landed_tip):
        return False
    the_one_before = ("cherry", f"refs/heads/{task.branch}", f"{merged}^", f"{merged}^^")
    return not git.answer(*the_one_before).startswith("-")


def change_since(task: Task, now: OwnChange, before: str, tree: str) -> OwnChange | None:
    """What is new in its change since that led from `before` to `tree`. None if git has lost those.

    The earlier change is put on today's base first, so that nothing shows that came from there.
    """
    with _reading(_checkout(task) or _repository(task)) as git:
        if not all(git.answer("cat-file", "-t", each) for each in (before, tree)):
            return None
        if before != now.before:
            tree = _merged_tree(git, tree, str(now.before), before)
        return _between(git, tree, str(now.tree), with_patch=True)


def _between(git: Git, before: str, tree: str, with_patch: bool) -> OwnChange:
    files = _files(git(*_DIFF, "--numstat", "-z", before, tree))
    patch = git(*_DIFF, "--patch", "--full-index", before, tree) if with_patch else ""
    return OwnChange(files, patch and f"{patch}\n", tree, before)


def _ends(git: Git, task: Task, *, has_files: bool) -> tuple[str, str]:
    """What the change is measured from, and the tree that holds it."""
    # A pull request may be merged as several commits, so its own branch tells more.
    is_merged_there = task.pull_request and tip_of(git, str(task.branch))
    if task.landed_commit and not (is_merged_there or _was_copied(git, task)):
        if task.landed_tip and task.state != TaskState.COMPLETE and has_files:
            before, tree = _ends_in_worktree(git, task, since_landing)
            if changed_paths(git, before, tree):  # it has gone on, and this may land next
                return before, tree
        return landed_ends(git, task)
    if not has_files:
        tip = _branch_tip(git, task)
        return baseline(git, task, [tip]), git("rev-parse", f"{tip}^{{tree}}")
    if not task.branch:  # in the user's own checkout, the commits may be anyone's
        head = git.answer("rev-parse", "--verify", "--quiet", "HEAD")
        return task.start_commit or head or git("mktree"), commit.work_tree(git)
    return _ends_in_worktree(git, task, baseline)


def _ends_in_worktree(
    git: Git, task: Task, measured_from: Callable[[Git, Task, list[str]], str]
) -> tuple[str, str]:
    heads = ["HEAD", "MERGE_HEAD"] if commit.is_merging(git.directory) else ["HEAD"]
    before = measured_from(git, task, heads)
    with commit.on_a_copy_of_the_index(git) as copy:
        commit.add_to_index(copy, commit.uncommitted_work(copy))
        if noise := noise_in(git.directory):  # an agent may have staged or committed it
            copy.restore(noise, before, files=False)
        return before, copy("write-tree")


def landed_ends(git: Git, task: Task) -> tuple[str, str]:
    """For a task that has landed: what its change is measured from, and the tree that holds it."""
    landed = str(task.landed_commit)
    tree, *parents = git("rev-parse", f"{landed}^{{tree}}", f"{landed}^@").split()
    is_own = not task.landed_tip and _was_fast_forwarded(git, task, landed, parents)
    return (baseline(git, task, [landed]) if is_own else parents[0]), tree


def is_all_of_its_landing(git: Git, task: Task) -> bool:
    """Whether the commit that it landed as has the whole of its change, and no other."""
    if not _was_copied(git, task):
        return True
    tip = tip_of(git, str(task.branch))
    own = _between(git, baseline(git, task, [tip]), tip, with_patch=False)
    return own.files == _between(git, *landed_ends(git, task), with_patch=False).files


def _was_copied(git: Git, task: Task) -> bool:
    """Whether the base had the change already, in commits that someone else had made.

    The task is then on record with just one of those, which may hold more than that, or less.
    """
    if task.landed_tip or not (tip := tip_of(git, str(task.branch))):
        return False
    shared = git.answer("merge-base", str(task.landed_commit), tip)
    return bool(shared) and holds_commit(git, f"{task.landed_commit}^", shared)


def _was_fast_forwarded(git: Git, task: Task, landed: str, parents: list[str]) -> bool:
    """Whether a person moved the base to the task's own commit. Else one commit brought it all."""
    if len(parents) > 1:
        subject = git("rev-list", "--max-count=1", "--format=%s", landed).partition("\n")[2]
        return subject == merge_subject(task)
    if not (parents and (tip := tip_of(git, str(task.branch)))):
        return True  # `prune` keeps the branch of one that was squashed
    return landed in git("rev-list", "--first-parent", tip, f"^{parents[0]}").split()


def _checkout(task: Task) -> str | None:
    """Where its files are, if they are still there."""
    if not (task.branch and (worktree := task.worktree)):
        directory = task.directory
        return checkouts.checkout_of(directory) if os.path.isdir(directory) else None
    if is_connected(worktree, task.repository):
        return worktree
    if os.path.exists(worktree) and not (task.landed_at or task.lacks_its_worktree):
        remedy = f"to see what its branch holds, set the folder aside: {move_aside(worktree)}"
        raise Problem("no_directory", f"{worktree} is no longer a git worktree", remedy)
    return None


def _repository(task: Task) -> str:
    if not task.branch:
        message = f"{task.directory} is not in a git checkout, so there is no diff"
        raise Problem("no_repository", message, "start tasks in a git repository")
    # The oldest ledgers don't name the repository, but a worktree was made inside it.
    repository = task.repository or checkouts.checkout_of(str(task.worktree))
    if not (repository and os.path.isdir(repository)):
        message = f"the worktree and the repository of task {task.id} are gone"
        remedy = f"look for the branch {task.branch} in a copy of that repository"
        raise Problem("no_directory", message, remedy)
    return repository


def _branch_tip(git: Git, task: Task) -> str:
    if tip := git.answer("rev-parse", "--verify", "--quiet", f"refs/heads/{task.branch}"):
        return tip
    message = f"the worktree and the branch of task {task.id} are gone"
    remedy = f"git may still have its commits: git -C {quoted(git.directory)} fsck --no-reflogs"
    raise Problem("no_branch", message, remedy)


@contextmanager
def _reading(directory: str) -> Iterator[Git]:
    git = Git(directory).with_variables(GIT_DIFF_OPTS="")
    objects = os.path.join(checkouts.common_git_folder(directory), "objects")
    if os.access(objects, os.W_OK) or not os.path.isdir(objects):
        yield git
        return
    # A reviewer's sandbox can't write the git folder, so the tree is built beside it.
    with tempfile.TemporaryDirectory(prefix="os-sdlc-") as scratch:
        yield git.with_variables(
            GIT_OBJECT_DIRECTORY=scratch, GIT_ALTERNATE_OBJECT_DIRECTORIES=objects
        )


def _files(numstat: str) -> list[ChangedFile]:
    files, entries = [], iter(numstat.split("\0")[:-1])
    for entry in entries:
        added, removed, path = entry.split("\t", 2)
        if not path:  # a rename: its two paths follow
            _, path = next(entries), next(entries)
        counts = (None, None) if added == "-" else (int(added), int(removed))
        files.append(ChangedFile(path, *counts))
    return files
