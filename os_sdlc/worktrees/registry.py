"""Git's own list of a repository's worktrees: adding one, checking it, and removing it.

Git that finds no `.git` in a worktree goes on upwards, and acts on the user's own checkout.
"""

import fcntl
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.folders import ELSEWHERE, FOLDER, WORKTREES, is_elsewhere, make_private
from os_sdlc.ledger.location import Location
from os_sdlc.model import Place, Task
from os_sdlc.system import checkouts
from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.git import Git, GitFailed, git, git_or_nothing
from os_sdlc.system.locks import discard
from os_sdlc.text import quoted
from os_sdlc.worktrees.unsaved import checkouts_in

JOURNAL, PHASE, _REOPENED = "os-sdlc-landing", "phase", "reopened"


class Listed(NamedTuple):
    path: str
    branch: str | None


def listed(repository: str) -> list[Listed]:
    """The main checkout too, and those whose folders are gone."""
    found = []
    for entry in git(repository, "worktree", "list", "--porcelain").split("\n\n")[:-1]:
        path = entry.partition("\nHEAD ")[0].removeprefix("worktree ")
        branch = entry.partition("\nbranch refs/heads/")[2].partition("\n")[0]
        found.append(Listed(path, branch or None))
    return found


def add_worktree(repository: Git, worktree: str, branch: str) -> Git:
    check_out(repository, worktree, branch)
    if is_elsewhere(worktree):  # the folder that it is in is the person's, and may be shared
        make_private(worktree)
    return repository.at(worktree)


def check_out(repository: Git, worktree: str, revision: str, *options: str) -> None:
    """Run `git worktree add`, and once more if git's own housekeeping got in its way.

    In a recent git, anyone's commit may start `git worktree prune` in the background. That takes
    an entry that git has only begun to write for rubbish, and deletes it.
    """
    add = ("worktree", "add", "--quiet", *options, worktree, revision)
    with one_at_a_time(repository.directory):
        if not os.path.lexists(worktree):  # or what is there is not ours to delete
            try:
                repository(*add)
            except GitFailed as failure:
                if failure.was_killed or _is_listed(worktree):  # a hook may fail after it is made
                    raise
            if _is_listed(worktree):
                return
            shutil.rmtree(worktree, ignore_errors=True)
        repository(*add)


def forget_deleted(repository: str, branch: str) -> None:
    """Git still lists a worktree that was deleted by hand, and keeps its branch for it."""
    for each in listed(repository):
        if each.branch == branch and not os.path.exists(each.path):
            git(repository, "worktree", "remove", each.path)
        elif each.branch == branch and is_elsewhere(each.path):
            _forget_the_originals(repository, each.path)


def _forget_the_originals(repository: str, worktree: str) -> None:
    """A copy of a repository also lists the worktrees that lie outside the original."""
    theirs = git_folder(worktree)
    ours = os.path.join(_common_folder(repository), "worktrees", os.path.basename(theirs))
    with suppress(OSError):
        if _worktree_named_by(ours) == worktree and not os.path.samefile(ours, theirs):
            shutil.rmtree(ours)


def _common_folder(repository: str) -> str:
    is_bare = checkouts.is_git_folder(repository)
    return repository if is_bare else checkouts.common_git_folder(repository)


@contextmanager
def one_at_a_time(repository: str) -> Iterator[None]:
    """Git has no lock on the list, and dies if it reads an entry that another git is writing."""
    folder = _common_folder(repository)
    descriptor = os.open(os.path.join(folder, "os-sdlc-worktrees"), os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def remove(worktree: str, *, connected: bool) -> None:
    if not connected:  # git would act on whatever checkout lies above it
        shutil.rmtree(worktree)
        return
    common = checkouts.common_git_folder(worktree)
    for nested in reversed(checkouts_in(worktree)[1:]):
        if checkouts.common_git_folder(nested) == common:  # or git would go on listing it
            git_or_nothing(common, "worktree", "remove", "--force", nested)
    git(common, "worktree", "remove", "--force", worktree)  # unforced, git refuses submodules


def place_at(directory: str) -> Place:
    """A directory of the user's own, with the repository that it is in."""
    checkout = checkouts.checkout_of(directory)
    return Place(directory, None, checkout and checkouts.repository_of(checkout), None, checkout)


def place_after_move(task: Task, directory: str, location: Location) -> Place:
    """Where it works after `resume --dir`. Its worktree stays on record, for `release`."""
    worktree = task.worktree if location.is_home_of(task) else None
    if worktree and not os.path.exists(worktree):  # it may have moved, with its repository
        moved = os.path.join(location.path_of(WORKTREES), os.path.basename(worktree))
        top = checkouts.checkout_of(directory)
        if top and is_elsewhere(top) and os.path.basename(top) == os.path.basename(worktree):
            moved = top
        worktree = moved if checkouts.is_within(directory, moved) else worktree
    if not (worktree and checkouts.is_within(directory, worktree)):
        return place_at(directory)._replace(worktree=worktree)
    is_connected(worktree, task.repository)
    branch = task.branch or checkouts.branch_of(worktree)
    return place_at(directory)._replace(worktree=worktree, branch=branch)


def directory_error(task: Task, location: Location) -> Problem | None:
    """Why no step may run in the task's directory, if there is a reason."""
    if not location.is_home_of(task) or task.lacks_its_worktree:
        return None
    directory, id = task.directory, task.id
    resume, move = location.command("resume", id), location.command("resume", id, "--dir", ".")
    worktree = task.branch and task.worktree
    if not os.path.isdir(directory):
        can_be_made_again = worktree and not os.path.exists(worktree)
        remedy = f"check its branch out again: {resume}" if can_be_made_again else None
        message = f"its directory, {directory}, is gone"
        return Problem("no_directory", message, remedy or f"move the work here: {move}")
    if worktree and not is_connected(worktree, task.repository):
        remedy = f"set it aside, and check its branch out again: {move_aside(worktree)} && {resume}"
        return Problem("no_directory", f"{worktree} is no longer a git worktree", remedy)
    found, repository = place_at(directory), task.repository
    elsewhere = (repository and found.repository != repository) or (
        task.checkout and found.checkout != task.checkout
    )
    if elsewhere and not worktree:
        message = f"{directory} is no longer in the checkout that the task was given"
        remedy = f"to work there all the same: {location.command('resume', id, '--dir', directory)}"
        return Problem("no_directory", message, remedy)
    return None


def move_aside(worktree: str) -> str:
    """The command for a folder that git no longer knows as a worktree."""
    return f"mv {quoted(worktree)} {quoted(f'{worktree}.lost')}"


def has_a_worktree(task: Task) -> bool:
    return bool(task.worktree and is_connected(task.worktree, task.repository))


def is_connected(worktree: str, repository: str | None) -> bool:
    """Whether git knows the worktree. One that moved along with its repository is mended."""
    if not os.path.isfile(os.path.join(worktree, ".git")):
        return False
    for candidate in filter(None, (worktree.rpartition(f"/{FOLDER}/{WORKTREES}/")[0], repository)):
        if not _is_listed(worktree):
            with suppress(OSError):
                _reconnect(worktree, candidate)
    return _is_listed(worktree)


def reconnect_after_a_move(ledger: Ledger) -> None:
    """Git's own `clean` and `worktree prune` take a moved worktree for rubbish, so don't wait."""
    location = ledger.location
    if os.path.isdir(location.path_of(ELSEWHERE)):
        with ledger.reading() as tx:
            known = [*tasks.active(tx), *tasks.finished(tx, None)]
        for task in filter(location.is_home_of, known):
            if task.worktree and is_elsewhere(task.worktree):
                is_connected(task.worktree, task.repository)
    with suppress(OSError):
        folder = location.path_of(WORKTREES)
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            is_connected(os.path.join(folder, name), None)
        location.note_seen_here()


def _is_listed(worktree: str) -> bool:
    """Whether the entry that the worktree points to points back at it."""
    return _worktree_named_by(git_folder(worktree)) == os.path.realpath(worktree)


def _worktree_named_by(git_folder: str) -> str:
    return os.path.dirname(checkouts.path_in(os.path.join(git_folder, "gitdir")))


def _reconnect(worktree: str, repository: str) -> None:
    """Not `git worktree repair`: in a copy, that would take the worktree from the original."""
    common = _common_folder(repository)
    ours = os.path.join(common, "worktrees", os.path.basename(checkouts.git_folder(worktree)))
    was = _worktree_named_by(ours)
    is_anothers = was != worktree and os.path.isdir(was) and checkouts.git_folder(was) == ours
    telling = -1 if is_elsewhere(worktree) else -2  # a bare id needs its folder's name too
    if is_anothers or was.split(os.sep)[telling:] != worktree.split(os.sep)[telling:]:
        return
    pointer = os.path.join(worktree, ".git")
    for file, line in ((os.path.join(ours, "gitdir"), pointer), (pointer, f"gitdir: {ours}")):
        with open(draft := f"{ours}/pointer-{os.getpid()}", "wb") as written:
            written.write(os.fsencode(f"{line}\n"))
        os.replace(draft, file)


def note_reopening(worktree: str) -> None:
    """An agent is sent to a worktree in which a landing may have been killed.

    What is written there from now on is that agent's work, and no leftover of the landing.
    """
    with suppress(OSError, ValueError):  # it was noted before, or the worktree is not here
        if os.path.exists(_in_journal(worktree, PHASE)):
            open(_in_journal(worktree, _REOPENED), "x").close()


def reopened_at(worktree: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(_in_journal(worktree, _REOPENED))
    return math.inf


def forget_reopening(worktree: str) -> None:
    discard(_in_journal(worktree, _REOPENED))


def _in_journal(worktree: str, name: str) -> str:
    return os.path.join(git_folder(worktree), JOURNAL, name)


def git_folder_of(task: Task, location: Location) -> str:
    """Where its repository's branches are."""
    if has_a_worktree(task):
        common = checkouts.common_git_folder(str(task.worktree))
        if checkouts.is_git_folder(common):  # it isn't, while git makes or removes the worktree
            return common
    return os.path.realpath(_common_folder(task.repository or location.home))
