"""What git's history says about a task and its base. Nothing here changes a ref or a file.

A squashed landing leaves no trace of the task's commits on the base, and a person may reword or
rebase the base. So the point from which a task's own change is measured can't be found from the
base. We find it in the task, and call the commits that mark it the task's anchors.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from os_sdlc.model import Branch, Task
from os_sdlc.system.git import Git
from os_sdlc.worktrees.commit import work_tree
from os_sdlc.worktrees.landing.results import Landing, Result
from os_sdlc.worktrees.registry import has_a_worktree

SUBMODULE = "160000"
_EXACTLY = ("--no-renames", "--ignore-submodules=none")
NOTHING = Landing(Result.NOTHING, "it changed nothing")


class Difference(NamedTuple):
    """A path that differs between two commits. An entry is `MODE ID`, or None if it is absent."""

    path: str
    old: str | None
    new: str | None

    @property
    def is_submodule(self) -> bool:
        return (self.new or self.old or "").startswith(SUBMODULE)


def differences(git: Git, old: str, new: str) -> list[Difference]:
    return _differences(git.entries("diff-tree", "-r", *_EXACTLY, old, new, "--"))


def changed_paths(git: Git, old: str, new: str) -> set[str]:
    return {each.path for each in differences(git, old, new)}


def staged_differences(git: Git) -> list[Difference]:
    return _differences(git.entries("diff-index", "--cached", *_EXACTLY, "HEAD", "--"))


def _differences(fields: list[str]) -> list[Difference]:
    found = []
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, change = about.removeprefix(":").split()
        before = None if change == "A" else f"{old_mode} {old_id}"
        found.append(Difference(path, before, None if change == "D" else f"{new_mode} {new_id}"))
    return found


def tip_of(git: Git, branch: Branch | str) -> str:
    """Nothing, if there is no such branch. A plain name is that of a local one."""
    ref = Branch(branch).ref if isinstance(branch, str) else branch.ref
    return git.answer("show-ref", "--verify", "--hash", ref)


def have_one_tree(git: Git, one: str, other: str) -> bool:
    return (
        one == other
        or len(set(git("rev-parse", f"{one}^{{tree}}", f"{other}^{{tree}}").split())) == 1
    )


def merge_subject(task: Task) -> str:
    """Of a merge of the base into the task. Git words it so too, when a person makes one."""
    return f"Merge branch '{task.base}' into {task.branch}"


def start_of(git: Git, task: Task) -> str | None:
    """Where its own work begins. An older ledger doesn't say, but the branch's reflog may."""
    if task.start_commit:
        return task.start_commit
    commit, what = (_reflog(git, Branch(str(task.branch))) or [("", "")])[-1]
    return commit if what.startswith("branch: Created") else None


def anchors_of(git: Git, task: Task, heads: Sequence[str]) -> list[str]:
    """Where the task began, and then the base as the task last took it, if it has."""
    if not (start := start_of(git, task)):
        return []
    listing = ("rev-list", "--merges", "--topo-order", "--format=%H %P%x00%s", *heads, f"^{start}")
    for line in git(*listing, "--").splitlines():
        commits, _, subject = line.partition("\0")
        if subject == _stand_in_subject(task):
            return [start, commits.split()[0]]
        if subject == merge_subject(task):
            return [start, commits.split()[2]]
    taken = _taken_without_a_merge(git, task, start, heads)
    return [start, taken] if taken else [start]


def _taken_without_a_merge(git: Git, task: Task, start: str, heads: Sequence[str]) -> str | None:
    """The base, as the task was last fast-forwarded, reset or rebased to it by hand.

    The commits look the same if a person has moved the base to the task. Only reflogs tell which.
    """
    if not (task.base and task.branch):
        return None
    moves = _reflog(git, Branch(task.branch))
    by_name = rf"(merge|pull|reset:) (.*[ /])?{re.escape(task.base)}(: Fast-forward.*)?"
    for (after, what), (before, _) in pairwise(moves):
        onto = re.search(r": refs/heads/\S+ onto ([0-9a-f]+)$", what)
        if not (onto or re.fullmatch(by_name, what)):
            continue
        taken = onto[1] if onto else after
        if (
            any(taken == tip for tip, _ in _reflog(git, task.base_branch))
            and any(holds_commit(git, head, taken) for head in heads)
            and not any(holds_commit(git, earlier, taken) for earlier in (before, start))
        ):
            return taken
    return None


def amended_start(git: Git, task: Task) -> list[str]:
    """Its start, if an agent has amended that commit, so that the branch no longer holds it."""
    for (after, what), (before, _) in pairwise(_reflog(git, Branch(str(task.branch)))):
        if before == task.start_commit and what.startswith("commit (amend)"):
            is_lost = holds_commit(git, "HEAD", after) and not git.is_ancestor(before, "HEAD")
            return [before] if is_lost else []
    return []


def _reflog(git: Git, branch: Branch) -> list[tuple[str, str]]:
    """Each commit that the branch was moved to, with git's words for the move; the latest first."""
    log = git.answer("log", "--walk-reflogs", "--format=%H %gs", branch.ref, "--")
    return [line.partition(" ")[::2] for line in log.splitlines()]


def with_last_landing(task: Task, anchors: Sequence[str]) -> list[str]:
    """A task may go on after it has landed, and must not conflict with what it landed."""
    return [*anchors, *filter(None, [task.landed_tip])]


def knowing_anchors(git: Git, task: Task, base: str, anchors: Sequence[str]) -> str:
    """The base; or if it lacks an anchor, a commit that has the same tree, and does not lack any.

    Merging that with the task takes only the task's own change.
    """
    if not (anchors and git("rev-list", "--max-count=1", *anchors, f"^{base}")):
        return base
    parents = (word for each in dict.fromkeys([base, *anchors]) for word in ("-p", each))
    return git("commit-tree", *parents, "-m", _stand_in_subject(task), f"{base}^{{tree}}")


def begins_off_the_base(git: Git, anchors: Sequence[str], base: str) -> bool:
    """Whether a task began from commits that the base lacks, such as a predecessor's drafts."""
    return bool(anchors and git("rev-list", "--no-merges", "--max-count=1", *anchors, f"^{base}"))


def has_taken(git: Git, task: Task, tip: str, base: str) -> bool:
    """Whether the task has the base as that is now.

    Holding its commit is not enough: the task may also hold what has been taken out of it since.
    """
    if not git.is_ancestor(base, tip):
        return False
    anchors = anchors_of(git, task, [tip])
    if not begins_off_the_base(git, anchors, base):
        return True
    return anchors[-1] != base and have_one_tree(git, anchors[-1], base)  # a stand-in for it


def _stand_in_subject(task: Task) -> str:
    return f"Stand in for the base of {task.branch}"


def holds_commit(git: Git, tip: str, commit: str) -> bool:
    """`commit` is a whole id. Unlike `is_ancestor`, this says no if git lacks either of them."""
    return git.answer("merge-base", commit, tip) == commit


def holds_change(git: Git, base: str, commit: str) -> bool:
    """Whether the base has the commit, or a reworded or rebased one that does the same."""
    if holds_commit(git, base, commit):
        return True
    if not (compared := git.answer("cherry", base, commit, f"{commit}^")).startswith("+"):
        return compared.startswith("-")
    # Git also compares the lines around each edit. A rebase may alter those, but keeps the date.
    dates = ("log", "--no-show-signature", "--format=%H %at")
    authored = git(*dates, "--max-count=1", commit, "--").split()[1]
    later = map(str.split, git(*dates, base, f"^{commit}", "--").splitlines())
    alike = [each for each, date in later if date == authored]
    edits = alike and _edits_of(git, commit)
    return bool(edits) and any(_edits_of(git, each) == edits for each in alike)


def _edits_of(git: Git, commit: str) -> str:
    """A digest of the lines that it adds and removes."""
    patch = git("diff-tree", "--patch", "--unified=0", "--binary", commit, "--")
    return git("patch-id", "--stable", stdin=f"{patch}\n").partition(" ")[0]


def reverts_of(git: Git, base: Branch, commits: Sequence[str]) -> dict[str, bool]:
    """For each that a later commit of the base reverts: whether that revert still stands.

    The first of `commits` is the oldest.
    """
    search = ("--fixed-strings", "--grep=This reverts commit ", "--format=%B%x00")
    since = ("--ignore-missing", base.ref, f"^{commits[0]}", "--")
    is_undone: dict[str, bool] = {}  # by the start of its id, which is all that a revert may give
    named_ids: list[str] = []
    for entry in git.answer("rev-list", "--topo-order", *search, *since).split("\0")[:-1]:
        own_id = entry.split()[1][:7]  # the entry begins `commit ID`; the newest comes first
        for named in re.findall(r"This reverts commit ([0-9a-f]{7,})", entry):
            is_undone.setdefault(named[:7], not is_undone.get(own_id))
            named_ids.append(named)
    ours = {each[:7]: each for each in commits}
    if others := [each for each in named_ids if each[:7] not in ours]:
        ours = _rewritten_from(git, others, commits) | ours
    return {ours[each]: is_undone[each] for each in reversed(is_undone) if each in ours}


def _rewritten_from(git: Git, others: Sequence[str], commits: Sequence[str]) -> dict[str, str]:
    """For each of `others` that is one of `commits`, reworded or rebased: that one, by short id."""
    listing = ("rev-list", "--ignore-missing", "--no-walk", "--no-commit-header", "--stdin")
    ids = "".join(f"{each}\n" for each in (*others, *commits))
    authored = dict(map(str.split, git.answer(*listing, "--format=%H %at", stdin=ids).splitlines()))
    return {
        new[:7]: old
        for new in authored.keys() - set(commits)
        for old in commits
        if authored.get(old) == authored[new]
        and holds_change(git, new, old)
        and holds_change(git, old, new)
    }


def has_a_stash(git: Git, branch: str) -> bool:
    stashes = git.answer("log", "--walk-reflogs", "--format=%gs", "refs/stash", "--").splitlines()
    names = branch, branch.rpartition("/")[2]  # git 2.34 gives only the last part
    starts = tuple(f"{words} {name}: " for words in ("WIP on", "On") for name in names)
    return any(each.startswith(starts) for each in stashes)


def without_a_merge(git: Git, task: Task, tip: str, base: str) -> Landing | None:
    """How the landing ends if the task changed nothing, or the base has its commits already."""
    start = start_of(git, task)
    if start and not task.landed_commit and have_one_tree(git, start, tip):
        return NOTHING
    if not git.is_ancestor(tip, base):
        return None
    if start and not task.landed_commit and tip == _taken_without_a_merge(git, task, start, [tip]):
        return NOTHING
    return already_on(task, _commit_that_brought(git, tip, base))


def with_no_difference(git: Git, task: Task, own_paths: Sequence[str], base: str) -> Landing:
    """The task adds nothing to the base: the work was undone, or was squashed in by hand."""
    if not own_paths:
        return NOTHING
    last_to_touch = ("rev-list", "--first-parent", "--max-count=1", base)
    return already_on(task, git(*last_to_touch, "--", f":(literal){own_paths[0]}") or base)


def already_on(task: Task, commit: str) -> Landing:
    detail = f"it was on {task.base_branch} already, as {commit[:12]}"
    return Landing(Result.LANDED, detail, commit=commit)


def _commit_that_brought(git: Git, tip: str, base: str) -> str:
    """The oldest commit on the base's first-parent line that has `tip` in it."""
    lines = git("rev-list", "--ancestry-path", "--parents", f"{tip}..{base}").splitlines()
    first_parents = {commit: parent for commit, parent, *_ in map(str.split, lines)}
    commit = base
    while (parent := first_parents.get(commit)) and (parent in first_parents or parent == tip):
        commit = parent
    return commit


def has_uncommitted_work(git: Git, task: Task, tip: str) -> bool:
    """Whether its worktree, if it still has one, holds anything but the branch's tip."""
    if not has_a_worktree(task):
        return False
    return work_tree(Git(str(task.worktree))) != git("rev-parse", f"{tip}^{{tree}}")


def has_unlanded_work(git: Git, task: Task) -> bool:
    if not (task.branch and (tip := tip_of(git, task.branch))):
        return False
    if has_uncommitted_work(git, task, tip):
        return True
    if tip == task.landed_tip:
        return False
    base = task.base and tip_of(git, task.base_branch)
    return not (base and without_a_merge(git, task, tip, base))


def unpushed_in(git: Git, task: Task, tip: str, public: Sequence[str]) -> str | None:
    """The newest commit of the user's own base that the task holds, and none of `public` does."""
    held = git.answer("merge-base", Branch(str(task.base)).ref, tip)
    return held and git("rev-list", "--max-count=1", held, "--not", *public, "--")


def dropped_from_base(git: Git, task: Task, tip: str, once_on_it: Sequence[str]) -> str | None:
    """A commit that the task holds, which was on the base once and no longer is.

    The base's reflog knows of most. `once_on_it` are those that the ledger knows of.
    """
    base = task.base_branch.ref
    held = [git.answer("merge-base", "--fork-point", base, tip)]
    held += [git.answer("merge-base", each, tip) for each in once_on_it if each not in held]
    return next((each for each in held if each and not git.is_ancestor(each, base)), None)
