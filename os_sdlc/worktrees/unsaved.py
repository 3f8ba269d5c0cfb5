"""Finding all that would be lost with a worktree, which is more than `git status` shows."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from os_sdlc.system import checkouts
from os_sdlc.system.git import Git, git, git_entries, git_or_nothing
from os_sdlc.text import quoted
from os_sdlc.worktrees.commit import changes_in, work_among

_SHARED_REFS = ("--branches", "--tags", "--remotes")
_WORKTREES_OWN_REFS = ("refs/bisect", "refs/worktree", "refs/rewritten")


class Unsaved(NamedTuple):
    message: str
    remedy: str


def checkouts_in(worktree: str) -> list[str]:
    """The worktree, and each submodule, worktree or repository inside it, ignored or not."""
    found = []
    for folder, subfolders, files in os.walk(worktree):
        if ".git" in subfolders + files and checkouts.is_checkout(folder):
            found.append(folder)
        subfolders[:] = sorted(set(subfolders) - {".git"})
    return found


def submodule_folders(git: Git) -> list[str]:
    """Of all that the index has, whether or not they are filled or in .gitmodules."""
    entries = (each for each in git.entries("ls-files", "--stage") if each.startswith("160000"))
    return [os.path.join(git.directory, each.partition("\t")[2]) for each in entries]


def unsaved_work(worktree: str, task_id: int) -> Iterator[Unsaved]:
    for checkout in checkouts_in(worktree):
        if not git_or_nothing(checkout, "rev-parse", "--git-dir"):
            yield Unsaved(f"git can't read {checkout}", _move_out(checkout, worktree))
            continue
        yield from _unsaved_files(checkout, task_id)
        common = checkouts.common_git_folder(checkout)
        doomed = (worktree, checkouts.git_folder(worktree))  # the second holds the submodules
        if any(checkouts.is_within(common, folder) for folder in doomed):
            inside = os.path.relpath(checkout, worktree)
            twin = os.path.join(checkouts.repository_of(worktree), inside)
            yield from _commits_only_in(checkout, twin, worktree)
        else:
            yield from _commits_on_no_branch(checkout, task_id)
        yield from _files_in_empty_submodules(checkout, worktree)
    in_use = set(map(checkouts.git_folder, checkouts_in(worktree)))
    own, shared = checkouts.git_folder(worktree), checkouts.common_git_folder(worktree)
    for folder, _, _ in os.walk(os.path.join(own, "modules")):
        if checkouts.is_git_folder(folder) and folder not in in_use:  # after `submodule deinit`
            twin = os.path.join(shared, os.path.relpath(folder, own))
            yield from _commits_only_in(folder, twin, worktree)


def _files_in_empty_submodules(checkout: str, worktree: str) -> Iterator[Unsaved]:
    """Git looks at nothing in the folder of a submodule that was never filled."""
    for folder in submodule_folders(Git(checkout)):
        unfilled = not checkouts.is_checkout(folder)
        if unfilled and os.path.isdir(folder) and (names := sorted(os.listdir(folder))):
            message = f"{folder} is a submodule that was never filled, and has: {_listed(names)}"
            yield Unsaved(message, f"{_move_out(folder, worktree)} && mkdir {quoted(folder)}")


def commit_command(task_id: int, directory: str) -> str:
    there = f"git -C {quoted(directory)}"
    return f"{there} add -A && {there} commit -m 'Task {task_id}'"


def _unsaved_files(checkout: str, task_id: int) -> Iterator[Unsaved]:
    commit, there = commit_command(task_id, checkout), f"git -C {quoted(checkout)}"
    changes = changes_in(Git(checkout), "dirty")  # a submodule's files are looked at in their turn
    if changed := [each.path for each in work_among(checkout, changes)]:
        yield Unsaved(f"{checkout} has uncommitted work: {_listed(changed)}", commit)
    if hidden := overlooked_edits(checkout):
        yield hidden._replace(remedy=f"{hidden.remedy} && {commit}")
    own = checkouts.git_folder(checkout)
    if any(os.path.isdir(f"{own}/{name}") for name in ("rebase-merge", "rebase-apply")):
        yield Unsaved(f"{checkout} is in the middle of a rebase", f"{there} rebase --continue")


def overlooked_edits(checkout: str) -> Unsaved | None:
    """Edits that no commit would take. The remedy makes git see them."""
    if not (hidden := _hidden_edits(checkout)):
        return None
    paths, update = " ".join(map(quoted, hidden)), f"git -C {quoted(checkout)} update-index"
    flags = ("skip-worktree", "assume-unchanged")
    reveal = " && ".join(f"{update} --no-{flag} -- {paths}" for flag in flags)
    return Unsaved(f"{checkout} has edits that git was told to overlook: {_listed(hidden)}", reveal)


def _hidden_edits(checkout: str) -> list[str]:
    """The changed files that are marked skip-worktree or assume-unchanged."""
    marked = [
        entry[2:]
        for entry in git_entries(checkout, "ls-files", "--stage", "-v")
        if entry[0] in "Ssh" and os.path.lexists(os.path.join(checkout, entry.partition("\t")[2]))
    ]
    if not marked:
        return []
    with tempfile.TemporaryDirectory() as folder:  # an index of just these, without their marks
        index = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        entries = "".join(f"{entry}\0" for entry in marked)
        git(checkout, "update-index", "-z", "--index-info", stdin=entries, variables=index)
        git(checkout, "update-index", "-q", "--refresh", variables=index)
        return git(checkout, "diff-files", "-z", "--name-only", variables=index).split("\0")[:-1]


def _commits_on_no_branch(checkout: str, task_id: int) -> Iterator[Unsaved]:
    own = git(checkout, "for-each-ref", "--format=%(objectname)", *_WORKTREES_OWN_REFS).split()
    loose = _tips(checkout, [*own, *_heads(checkout)], _SHARED_REFS)
    for commit in loose:
        keep = f"git -C {quoted(checkout)} branch os-sdlc-{task_id}-{commit[:8]} {commit}"
        yield Unsaved(f"{checkout} has the commit {commit[:12]}, which is on no branch", keep)


def _commits_only_in(checkout: str, twin: str, worktree: str) -> Iterator[Unsaved]:
    """For a submodule or a nested repository, whose refs would go with the worktree.

    `twin` is where the main checkout would have the same repository.
    """
    refs = ("refs/heads", "refs/tags", "refs/stash")
    peeled = "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)"
    own = git(checkout, "for-each-ref", peeled, *refs)
    has_twin = checkouts.is_checkout(twin) or checkouts.is_git_folder(twin)
    for commit in _tips(checkout, [*own.split(), *_heads(checkout)], ["--remotes"]):
        if has_twin and git_or_nothing(twin, "cat-file", "-t", commit):
            continue
        branch = f"{commit}:refs/heads/os-sdlc-{commit[:8]}"
        fetch = f"git -C {quoted(twin)} fetch {quoted(checkout)} {branch}"
        message = f"{checkout} has the commit {commit[:12]}, which is in no other repository"
        yield Unsaved(message, fetch if has_twin else _move_out(checkout, worktree))


def _heads(checkout: str) -> list[str]:
    """HEAD, and each detached commit that it has been moved away from."""
    moves = git_or_nothing(checkout, "reflog", "--format=%gs", "HEAD", "--")
    left = re.findall(r"(?m)^checkout: moving from ([0-9a-f]{40,64}) to ", moves)
    return [*git_or_nothing(checkout, "rev-parse", "--verify", "--quiet", "HEAD").split(), *left]


def _tips(checkout: str, commits: list[str], kept_by: Sequence[str]) -> list[str]:
    """The newest of the commits that those refs don't hold."""
    if not commits:
        return []
    loose = git(checkout, "rev-list", "--ignore-missing", *commits, "--not", *kept_by).split()
    wanted = sorted(set(commits) & set(loose))
    return git(checkout, "merge-base", "--independent", *wanted).split() if wanted else []


def _move_out(checkout: str, worktree: str) -> str:
    return f"mv {quoted(checkout)} {quoted(f'{worktree}-{os.path.basename(checkout)}')}"


def _listed(paths: list[str]) -> str:
    return ", ".join(paths[:20]) + (f" and {len(paths) - 20} more" if len(paths) > 20 else "")
