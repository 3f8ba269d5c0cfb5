"""Making a branch and a worktree for an implementation, so that a failure leaves nothing behind."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from os_sdlc.errors import Problem
from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.folders import WORKTREES
from os_sdlc.ledger.location import Location
from os_sdlc.model import Implementation, Place
from os_sdlc.system.checkouts import is_within, repository_of
from os_sdlc.system.git import git, git_or_nothing
from os_sdlc.system.locks import Lock, discard, is_held
from os_sdlc.text import quoted
from os_sdlc.worktrees import submodules
from os_sdlc.worktrees.checking import is_connected

Warn = Callable[[str], None]


def require_a_commit(checkout: str) -> None:
    if not git_or_nothing(checkout, "rev-parse", "--verify", "--quiet", "HEAD"):
        message = f"--worktree needs a git repository with a commit, and {checkout} is not one"
        raise Problem("no_commit", message, "commit something first, or leave out --worktree")


def commit_at(checkout: str, ref: str) -> str:
    """The commit that `ref` names now. Unlike git, this prefers a branch to a tag of its name."""
    for name in (f"refs/heads/{ref}", ref):
        query = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if commit := git_or_nothing(checkout, *query):
            return commit
    remedy = f"name one of these: git -C {quoted(checkout)} branch --all"
    raise Problem("unknown_base", f"{checkout} has no branch or commit '{ref}'", remedy)


def require_free_branch(checkout: str, branch: str) -> None:
    """Raise unless git could make a new branch of this name."""
    if git_or_nothing(checkout, "check-ref-format", "--branch", branch) != branch:
        remedy = "give --branch a name such as fix/login, with no spaces"
        raise Problem("bad_branch", f"'{branch}' can't be the name of a branch", remedy)
    if taken := _branch_in_the_way(checkout, branch):
        rename = f"git -C {quoted(checkout)} branch -m {quoted(taken)} {quoted(f'{taken}-old')}"
        message = f"the branch {branch} can't be made, because the branch {taken} exists"
        raise Problem("branch_exists", message, f"choose another name, or: {rename}")


def _branch_in_the_way(checkout: str, branch: str) -> str | None:
    """Git can't have both a branch `a` and a branch `a/b`."""
    top = f"refs/heads/{branch.partition('/')[0]}"
    names = git(checkout, "for-each-ref", "--format=%(refname:lstrip=2)", top).splitlines()
    clashes = (each for each in names if is_within(each, branch) or is_within(branch, each))
    return next(clashes, None)


def planned_place(
    location: Location, id: int, task: str, checkout: str, subfolder: str, branch: str | None = None
) -> Place:
    """Where a worktree of `checkout` will be, unless that is taken by then. This runs no git.

    The work is done in `subfolder`, a path from the worktree's top, which may be empty.
    """
    worktree = os.path.join(location.path_of(WORKTREES), str(id))
    directory = os.path.normpath(os.path.join(worktree, subfolder))
    branch = branch or _default_branch(id, task)
    return Place(directory, branch, repository_of(checkout), worktree, worktree)


def _default_branch(id: int, task: str) -> str:
    words = re.findall(r"[a-z0-9]+", task[:200].lower())
    return "-".join([f"os-sdlc/{id}", *words[:5]])[:50].rstrip("-")


@contextmanager
def new_worktree(
    ledger: Ledger,
    id: int,
    task: str,
    checkout: str,
    warn: Warn,
    *,
    start: str = "HEAD",
    branch: str | None = None,
    subfolder: str = "",
) -> Iterator[Place]:
    """A worktree from `start`. It stays only if the block stores implementation `id`.

    It is made before the implementation is stored, and outside the ledger's lock: checking out is
    slow, and no step may be handed out meanwhile. To know the start commit, ask `commit_at` for
    it, and give that as `start`.
    """
    commit = commit_at(checkout, start)
    planned = planned_place(ledger.location, id, task, checkout, subfolder, branch)
    if branch:
        require_free_branch(checkout, branch)
    worktree = str(planned.worktree)
    ledger.location.subfolder(WORKTREES)
    if os.path.lexists(worktree):  # an earlier ledger used this id
        worktree += f"-{os.urandom(2).hex()}"
    branch = branch or _free_branch(checkout, id, task)
    directory = os.path.normpath(os.path.join(worktree, subfolder))
    place = Place(directory, branch, planned.repository, worktree, worktree)
    # If we are killed, this note tells the next command what to take away.
    note = Lock(ledger.location.subfolder("starting"))
    try:
        os.write(note.fd, json.dumps([id, ledger.location.folder, place]).encode())
        add = ("worktree", "add", "--quiet", "--no-track", "-b", branch, worktree, commit)
        git(checkout, *add, locks=[note.fd])
        for warning in submodules.fill(worktree, checkout, [note.fd]):
            warn(warning)
        os.makedirs(directory, exist_ok=True)
        yield place
    finally:
        for descriptor in note.fds:  # not `close`, which would delete the note
            os.close(descriptor)
        _close_note(ledger, note.path)


def _free_branch(checkout: str, id: int, task: str) -> str:
    branch = _default_branch(id, task)
    if _branch_in_the_way(checkout, branch) == "os-sdlc":
        branch = branch.replace("/", "-")
    return f"{branch}-{os.urandom(2).hex()}" if _branch_in_the_way(checkout, branch) else branch


def clear_abandoned(ledger: Ledger) -> None:
    """Take away what each killed `start` had made."""
    with suppress(OSError), os.scandir(ledger.location.path_of("starting")) as notes:
        for note in notes:
            if not is_held(note.path):
                _close_note(ledger, note.path)


def _close_note(ledger: Ledger, path: str) -> None:
    """If anything fails here, the note stays for the next command."""
    with suppress(OSError, ValueError, Problem):
        with open(path, "rb") as file:
            id, folder, fields = json.load(file)
        with ledger.reading() as tx:
            stored = implementations.find(tx, id)
        # The repository may have been moved or copied since.
        then, now = os.path.dirname(folder), os.path.dirname(ledger.location.folder)
        fields = [
            now + each[len(then) :] if each and is_within(each, then) else each for each in fields
        ]
        if not stored:
            place = Place(*fields)
            _remove(place._replace(directory=place.worktree or place.directory))
        discard(path)


def _remove(place: Place) -> None:
    repository = place.repository or place.directory
    if os.path.exists(place.directory):
        is_connected(place.directory, repository)
        shutil.rmtree(place.directory)
    # Twice, because git locks a worktree while it makes it.
    git_or_nothing(repository, "worktree", "remove", "--force", "--force", place.directory)
    if git_or_nothing(repository, "show-ref", "--verify", f"refs/heads/{place.branch}"):
        git(repository, "branch", "--delete", "--force", str(place.branch))


def restore(implementation: Implementation, location: Location, warn: Warn) -> None:
    """Check its branch out again, if its worktree was released or deleted."""
    worktree, branch = implementation.worktree, implementation.branch
    if not (worktree and branch) or os.path.exists(worktree):
        return
    repository = implementation.repository
    if not repository and git_or_nothing(location.root, "show-ref", f"refs/heads/{branch}"):
        repository = location.root  # format 0001 did not record it
    if not (repository and os.path.isdir(repository)):
        move = location.command("resume", implementation.id, "--dir", ".")
        message = f"its worktree is gone, and its repository is not at {repository or 'hand'}"
        remedy = f"check out the branch {branch}, and in that checkout run: {move}"
        raise Problem("no_directory", message, remedy)
    _forget_deleted(repository, branch)
    location.subfolder(WORKTREES)
    git(repository, "worktree", "add", "--quiet", worktree, branch)
    for warning in submodules.fill(worktree, repository):
        warn(warning)


def _forget_deleted(repository: str, branch: str) -> None:
    """Git still lists a worktree that was deleted by hand, and keeps its branch for it."""
    for entry in git(repository, "worktree", "list", "--porcelain").split("\n\n"):
        lines = entry.splitlines()
        path = entry.partition("\n")[0].removeprefix("worktree ")
        if f"branch refs/heads/{branch}" in lines and not os.path.exists(path):
            git(repository, "worktree", "remove", path)
