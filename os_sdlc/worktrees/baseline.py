"""Where a task's own change begins: its start, with whatever it has taken from its base since."""

import os
import tempfile

from os_sdlc.model import Implementation
from os_sdlc.system import checkouts
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.system.git import git as run_git
from os_sdlc.worktrees.landing.history import merge_subject, start_of


def baseline(git: Git, implementation: Implementation, heads: list[str]) -> str:
    """A commit or a tree. `heads` are the task's commit, and any that is being merged into it."""
    start = start_of(git, implementation)
    taken = _taken_from_base(git, implementation, heads)
    if not (start and taken):
        return start or taken or heads[0]
    if git.is_ancestor(taken, start):
        return start
    # The start is often a merge of predecessors, which have all landed since.
    if not git("rev-list", "--no-merges", "--max-count=1", start, f"^{taken}"):
        return taken
    return _merged_tree(git, start, taken)


def _taken_from_base(git: Git, implementation: Implementation, heads: list[str]) -> str:
    """The newest commit of the base that the task holds."""
    base = f"refs/heads/{implementation.base}"
    if not implementation.base:  # then it most likely follows the main checkout
        main = git.at(implementation.repository or checkouts.repository_of(git.directory))
        base = main.answer("rev-parse", "--verify", "--quiet", "HEAD")
    shared = git.answer("merge-base", base, *heads)
    if shared and shared == git("rev-parse", heads[0]):
        # The base holds the whole branch. If it was merged in, look at the base before that.
        since = git("rev-list", "--first-parent", "--parents", base, f"^{shared}").splitlines()
        before = [*since[-1].split(), shared][1] if since else shared
        return before if before != shared else _last_merged(git, implementation, shared)
    return shared


def _last_merged(git: Git, implementation: Implementation, tip: str) -> str:
    """After a fast-forward to `tip`, only a merge's subject tells which commits were the base's."""
    if not (start := start_of(git, implementation)):
        return tip
    subject = merge_subject(implementation, implementation.base)
    merges = git("rev-list", "--first-parent", "--merges", "--format=%P %s", tip, f"^{start}")
    found = (line.split()[1] for line in merges.splitlines() if line.endswith(f" {subject}"))
    return next(found, start)


def _merged_tree(git: Git, start: str, taken: str) -> str:
    """The merge of the two, made with no checkout. Where they conflict, the base's side counts."""
    ancestor = git.answer("merge-base", start, taken) or git("mktree")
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
