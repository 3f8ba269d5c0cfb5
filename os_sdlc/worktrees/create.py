"""Making a branch and a worktree for a task, so that a failure leaves nothing behind."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import Ledger, Warn
from os_sdlc.ledger.folders import ELSEWHERE, WORKTREES, exclude_worktrees_like, is_elsewhere
from os_sdlc.ledger.location import Location, main_checkout_of
from os_sdlc.model import Place, Task
from os_sdlc.model.starting import NewTask
from os_sdlc.system.checkouts import checkout_of, is_checkout, is_within, repository_of
from os_sdlc.system.git import Git, git, git_or_nothing
from os_sdlc.system.locks import Lock, discard, is_held
from os_sdlc.text import quoted
from os_sdlc.worktrees.furnish import copy_included, fill_submodules, mark_furnished, note_included
from os_sdlc.worktrees.registry import (
    add_worktree,
    forget_deleted,
    is_connected,
    listed,
    one_at_a_time,
    remove,
)

_BRANCHES = "refs/heads/"


class Origin(NamedTuple):
    checkout: str
    subfolder: str  # where the work is done, from the top
    base: str | None  # the branch that it lands on
    start_ref: str
    remote: str | None = None  # the one that has that branch, unless it is local


def origin_of(place: Place, ref: str | None, remote: str | None = None) -> Origin:
    """For a worktree of the place's repository, from `ref` or else from what is checked out.

    With a `remote`, a branch is that remote's, and need not be here too.
    """
    checkout = place.checkout or place.directory
    subfolder = os.path.relpath(place.directory, checkout)
    if ref is None:
        name = git_or_nothing(checkout, "rev-parse", "--symbolic-full-name", "HEAD", "--")
        name = name.partition("\n")[0]
    else:
        name = _BRANCHES + ref.removeprefix(_BRANCHES)
        name = name if git_or_nothing(checkout, "show-ref", "--verify", name) else ""
        if (
            remote
            and not name
            and (ref.startswith(f"{remote}/") or not _commit_or_nothing(checkout, ref))
        ):
            name = _BRANCHES + ref.removeprefix(f"{remote}/")
    if name.startswith(_BRANCHES):
        base = name.removeprefix(_BRANCHES)
        return Origin(checkout, subfolder, base, base, remote)
    require_a_commit(checkout)
    commit = commit_at(checkout, ref or "HEAD")
    # A tag or a remote's branch is looked up again when the worktree is made. HEAD~2 is not.
    is_named = ref and ref != "HEAD" and git_or_nothing(checkout, "show-ref", "--", ref)
    return Origin(checkout, subfolder, None, str(ref) if is_named else commit)


@contextmanager
def provisional_worktree(ledger: Ledger, id: int, place: Place, commit: str) -> Iterator[Git]:
    """Make the branch and check it out. They stay if the block stores them for `id`."""
    # If we are killed, this note tells the next command what to take away.
    note = Lock(ledger.location.subfolder("starting"))
    # Someone else may make a branch of this name first. Its log tells ours from theirs.
    signature = f"os-sdlc: made for task {id} ({os.path.basename(note.path)})"
    try:
        os.write(note.fd, json.dumps([id, ledger.location.folder, place, signature]).encode())
        repository, ref = Git(str(place.repository), [note.fd]), f"refs/heads/{place.branch}"
        repository("update-ref", "--create-reflog", "-m", signature, ref, commit, "")
        yield add_worktree(repository, str(place.worktree), str(place.branch))
    finally:
        for descriptor in note.fds:  # not `close`, which would delete the note
            os.close(descriptor)
        _close_note(ledger, note.path)


def clear_abandoned(ledger: Ledger) -> None:
    """Take away what each killed `start` or preparation had made."""
    with suppress(OSError), os.scandir(ledger.location.path_of("starting")) as notes:
        for note in notes:
            if not is_held(note.path):
                _close_note(ledger, note.path)


def _close_note(ledger: Ledger, path: str) -> None:
    """If anything fails here, the note stays for the next command."""
    with suppress(OSError, ValueError, Problem), open(path, "rb") as file:
        id, folder, fields, signature = json.load(file)
        # Or a slow second cleaner would take away what the next preparation has made.
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.exists(path):
            return
        with ledger.reading() as tx:
            stored = tasks.find(tx, id)
        # The repository may have been moved or copied since.
        then, now = os.path.dirname(folder), os.path.dirname(ledger.location.folder)
        place = Place(
            *(
                now + each[len(then) :] if each and is_within(each, then) else each
                for each in fields
            )
        )
        made = stored and not stored.lacks_its_worktree and stored.worktree
        if not made or os.path.basename(made) != os.path.basename(place.worktree or ""):
            _remove(place, signature)
        discard(path)


def _remove(place: Place, signature: str) -> None:
    worktree, ref = place.worktree or place.directory, f"refs/heads/{place.branch}"
    repository = place.repository or worktree
    if os.path.exists(worktree):
        is_connected(worktree, repository)
        shutil.rmtree(worktree)
    with one_at_a_time(repository):
        # Twice, because git locks a worktree while it makes it.
        git_or_nothing(repository, "worktree", "remove", "--force", "--force", worktree)
        log = git_or_nothing(repository, "log", "--walk-reflogs", "--format=%gs", ref, "--")
        if log and signature in log:
            git(repository, "branch", "--delete", "--force", str(place.branch))


def require_a_commit(checkout: str) -> None:
    if not git_or_nothing(checkout, "rev-parse", "--verify", "--quiet", "HEAD"):
        message = f"--worktree needs a git repository with a commit, and {checkout} is not one"
        raise Problem("no_commit", message, "commit something first, or leave out --worktree")


def _commit_or_nothing(checkout: str, ref: str) -> str:
    for name in (f"refs/heads/{ref}", ref):
        query = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if commit := git_or_nothing(checkout, *query):
            return commit
    return ""


def commit_at(checkout: str, ref: str) -> str:
    """The commit that `ref` names now. Unlike git, this prefers a branch to a tag of its name."""
    if commit := _commit_or_nothing(checkout, ref):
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
    worktree: str, id: int, task: str, checkout: str, subfolder: str, branch: str | None = None
) -> Place:
    """Where a worktree of `checkout` will be, unless that is taken by then. This runs no git.

    The work is done in `subfolder`, a path from the worktree's top, which may be empty.
    """
    directory = os.path.normpath(os.path.join(worktree, subfolder))
    branch = branch or _default_branch(id, task)
    return Place(directory, branch, repository_of(checkout), worktree, worktree)


def replanned_place(task: Task, directory: str, worktree: str) -> Place:
    """A worktree that is still to be made will be one of the repository that `directory` is in."""
    require_a_commit(directory)
    checkout = str(checkout_of(directory))
    start = str(task.start_ref)
    if not _commit_or_nothing(checkout, start):
        message = f"its worktree starts from '{start}', which {checkout} does not have"
        make = f"git -C {quoted(checkout)} branch -- {quoted(start)}"
        raise Problem("unknown_base", message, f"start the task anew there, or make it: {make}")
    subfolder = os.path.relpath(directory, checkout)
    return planned_place(worktree, task.id, task.text, checkout, subfolder, task.branch)


def _default_branch(id: int, task: str) -> str:
    words = re.findall(r"[a-z0-9]+", task[:200].lower())
    return "-".join([f"os-sdlc/{id}", *words[:5]])[:50].rstrip("-")


@contextmanager
def new_worktree(ledger: Ledger, task: NewTask, checkout: str, commit: str) -> Iterator[Place]:
    """The task's planned worktree, at `commit`. It stays only if the block stores the task.

    It is made before the task is stored, and outside the ledger's lock: checking out is
    slow, and no step may be handed out meanwhile.
    """
    place = free_place(ledger.location, task.id, task.text, task.place)
    with provisional_worktree(ledger, task.id, place, commit) as git:
        for warning in furnish(git, checkout):
            ledger.warn(warning)
        os.makedirs(place.directory, exist_ok=True)
        yield place


def free_place(location: Location, id: int, task: str, planned: Place) -> Place:
    """The plan, with our names replaced if they are taken. One that a person chose must be free."""
    repository, branch = str(planned.repository), str(planned.branch)
    if branch == _default_branch(id, task):
        branch = _free_branch(repository, branch)
    else:
        require_free_branch(repository, branch)
    worktree = str(planned.worktree)
    if not is_elsewhere(worktree):
        worktree = location.worktree_for(id, None)
    _make_folder_for(worktree, repository, location)
    if os.path.lexists(worktree):  # an earlier ledger used this id
        worktree += f"-{os.urandom(2).hex()}"
    subfolder = os.path.relpath(planned.directory, planned.worktree)
    directory = os.path.normpath(os.path.join(worktree, subfolder))
    return Place(directory, branch, repository, worktree, worktree)


def _make_folder_for(worktree: str, repository: str, location: Location) -> None:
    location.subfolder(ELSEWHERE if is_elsewhere(worktree) else WORKTREES)
    note_included(location, repository)
    if is_elsewhere(worktree):
        try:
            os.makedirs(folder := os.path.dirname(worktree), exist_ok=True)
        except OSError as error:
            message = f"can't make the folder for worktrees, {folder}: {error.strerror}"
            raise Problem("no_directory", message, "mend that, or set `worktrees` anew") from None
        exclude_worktrees_like(worktree, repository)


def _free_branch(checkout: str, branch: str) -> str:
    if _branch_in_the_way(checkout, branch) == "os-sdlc":
        branch = branch.replace("/", "-")
    return f"{branch}-{os.urandom(2).hex()}" if _branch_in_the_way(checkout, branch) else branch


def furnish(git: Git, checkout: str) -> list[str]:
    """Add what git leaves out of a new worktree, and return warnings.

    Included files come from the main checkout, or if there is none, from `checkout`.
    """
    main = repository_of(git.directory)
    source = main if is_checkout(main) else checkout
    warnings = fill_submodules(git.directory, checkout, git.locks)
    warnings += copy_included(source, git.directory) if is_checkout(source) else []
    mark_furnished(git.directory)
    return warnings


def source_of(task: Task, repository: str) -> str:
    """What to furnish its worktree from: the main checkout, or else one that has its base."""
    if is_checkout(repository):
        return repository
    on_base = (each.path for each in listed(repository) if each.branch == task.base)
    return next(filter(is_checkout, on_base), main_checkout_of(repository))


def restore(task: Task, location: Location, warn: Warn) -> None:
    """Check its branch out again, if its worktree was released or deleted."""
    worktree, branch = task.worktree, task.branch
    if not (worktree and branch) or os.path.exists(worktree) or task.lacks_its_worktree:
        return
    repository = task.repository
    if not repository and git_or_nothing(location.root, "show-ref", f"refs/heads/{branch}"):
        repository = location.root  # format 0001 did not record it
    if not (repository and os.path.isdir(repository)):
        move = location.command("resume", task.id, "--dir", ".")
        message = f"its worktree is gone, and its repository is not at {repository or 'hand'}"
        remedy = f"check out the branch {branch}, and in that checkout run: {move}"
        raise Problem("no_directory", message, remedy)
    forget_deleted(repository, branch)
    _make_folder_for(worktree, repository, location)
    if task.landed_at and not _branch_in_the_way(repository, branch):
        # It had changed nothing, and was pruned.
        git(repository, "branch", "--no-track", branch, str(task.start_commit or "HEAD"))
    there = add_worktree(Git(repository), worktree, branch)
    try:
        for warning in furnish(there, source_of(task, repository)):
            warn(warning)
        os.makedirs(task.directory, exist_ok=True)
    except BaseException:  # or the next `resume` would take it for whole
        remove(worktree, connected=True)
        raise
