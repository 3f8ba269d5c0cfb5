"""Whether an implementation's directory is still its own checkout. This reads only files.

Git that finds no `.git` in a worktree goes on upwards, and acts on the user's own checkout.
"""

import os
from contextlib import suppress

from os_sdlc.errors import Problem
from os_sdlc.ledger.folders import FOLDER, WORKTREES
from os_sdlc.ledger.location import Location
from os_sdlc.model import Implementation, Place
from os_sdlc.system import checkouts
from os_sdlc.text import quoted


def place_at(directory: str) -> Place:
    """A directory of the user's own, with the repository that it is in."""
    checkout = checkouts.checkout_of(directory)
    return Place(directory, None, checkout and checkouts.repository_of(checkout), None, checkout)


def is_planned(implementation: Implementation) -> bool:
    """Whether its worktree and branch have yet to be made. Any of those names are not its own."""
    wanted = implementation.branch and implementation.start_ref
    return bool(wanted) and not implementation.start_commit


def place_after_move(implementation: Implementation, directory: str, location: Location) -> Place:
    """Where it works after `resume --dir`. Its worktree stays on record, for `release`."""
    worktree = implementation.worktree if location.is_home_of(implementation) else None
    if worktree and not os.path.exists(worktree):  # it may have moved, with its repository
        moved = os.path.join(location.path_of(WORKTREES), os.path.basename(worktree))
        worktree = moved if checkouts.is_within(directory, moved) else worktree
    if not (worktree and checkouts.is_within(directory, worktree)):
        return place_at(directory)._replace(worktree=worktree)
    is_connected(worktree, implementation.repository)
    branch = implementation.branch or checkouts.branch_of(worktree)
    return place_at(directory)._replace(worktree=worktree, branch=branch)


def trouble_with_place(implementation: Implementation, location: Location) -> Problem | None:
    """Why no step may run in the implementation's directory, if there is a reason."""
    if not location.is_home_of(implementation) or is_planned(implementation):
        return None
    directory, id = implementation.directory, implementation.id
    resume, move = location.command("resume", id), location.command("resume", id, "--dir", ".")
    worktree = implementation.branch and implementation.worktree
    if not os.path.isdir(directory):
        can_be_made_again = worktree and not os.path.exists(worktree)
        remedy = f"check its branch out again: {resume}" if can_be_made_again else None
        message = f"its directory, {directory}, is gone"
        return Problem("no_directory", message, remedy or f"move the work here: {move}")
    if worktree and not is_connected(worktree, implementation.repository):
        aside = f"mv {quoted(worktree)} {quoted(f'{worktree}.lost')}"
        remedy = f"set it aside, and check its branch out again: {aside} && {resume}"
        return Problem("no_directory", f"{worktree} is no longer a git worktree", remedy)
    found, repository = place_at(directory), implementation.repository
    elsewhere = (repository and found.repository != repository) or (
        implementation.checkout and found.checkout != implementation.checkout
    )
    if elsewhere and not worktree:
        message = f"{directory} is no longer in the checkout that the task was given"
        remedy = f"to work there all the same: {location.command('resume', id, '--dir', directory)}"
        return Problem("no_directory", message, remedy)
    return None


def is_connected(worktree: str, repository: str | None) -> bool:
    """Whether git knows the worktree. One that moved along with its repository is mended."""
    if not os.path.isfile(os.path.join(worktree, ".git")):
        return False
    for candidate in filter(None, (worktree.rpartition(f"/{FOLDER}/{WORKTREES}/")[0], repository)):
        if not _points_back(checkouts.git_folder(worktree), worktree):
            with suppress(OSError):
                _reconnect(worktree, candidate)
    return _points_back(checkouts.git_folder(worktree), worktree)


def reconnect_after_a_move(location: Location) -> None:
    """Git's own `clean` and `worktree prune` take a moved worktree for rubbish, so don't wait."""
    here, note = f"{os.uname().nodename}:{location.folder}", location.path_of("last-seen-at")
    before = ""
    with suppress(OSError), open(note, errors="surrogateescape") as file:
        before = file.read()
    # Another machine, or a container, may see the same folder under another path.
    if before == here or before.partition(":")[0] not in ("", os.uname().nodename):
        return
    with suppress(OSError):
        for name in os.listdir(location.path_of(WORKTREES)):
            is_connected(os.path.join(location.path_of(WORKTREES), name), None)
        with open(note, "w", errors="surrogateescape") as file:
            file.write(here)


def _points_back(git_folder: str, worktree: str) -> bool:
    return _worktree_named_by(git_folder) == os.path.realpath(worktree)


def _worktree_named_by(git_folder: str) -> str:
    return os.path.dirname(checkouts.path_in(os.path.join(git_folder, "gitdir")))


def _reconnect(worktree: str, repository: str) -> None:
    """Not `git worktree repair`: in a copy, that would take the worktree from the original."""
    is_bare = checkouts.is_git_folder(repository)
    common = repository if is_bare else checkouts.common_git_folder(repository)
    ours = os.path.join(common, "worktrees", os.path.basename(checkouts.git_folder(worktree)))
    was = _worktree_named_by(ours)
    is_anothers = was != worktree and os.path.isdir(was) and checkouts.git_folder(was) == ours
    if is_anothers or was.split(os.sep)[-2:] != worktree.split(os.sep)[-2:]:
        return
    pointer = os.path.join(worktree, ".git")
    for file, line in ((os.path.join(ours, "gitdir"), pointer), (pointer, f"gitdir: {ours}")):
        with open(draft := f"{ours}/pointer-{os.getpid()}", "wb") as written:
            written.write(os.fsencode(f"{line}\n"))
        os.replace(draft, file)
