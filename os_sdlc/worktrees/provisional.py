"""A worktree that the ledger does not have yet. Unless it gets there, it is taken away again."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from os_sdlc.errors import Problem
from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model import Place
from os_sdlc.system.checkouts import is_within
from os_sdlc.system.git import Git, git, git_or_nothing
from os_sdlc.system.locks import Lock, discard, is_held
from os_sdlc.worktrees.checking import is_connected, is_planned
from os_sdlc.worktrees.registry import add_worktree, one_at_a_time


@contextmanager
def provisional_worktree(ledger: Ledger, id: int, place: Place, commit: str) -> Iterator[Git]:
    """Make the branch and check it out. They stay if the block stores them for `id`."""
    # If we are killed, this note tells the next command what to take away.
    note = Lock(ledger.location.subfolder("starting"))
    # Someone else may make a branch of this name first. Its log tells ours from theirs.
    signature = f"os-sdlc: made for implementation {id} ({os.path.basename(note.path)})"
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
        id, folder, fields, *signature = json.load(file)  # older notes have no signature
        # Or a slow second cleaner would take away what the next preparation has made.
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.exists(path):
            return
        with ledger.reading() as tx:
            stored = implementations.find(tx, id)
        # The repository may have been moved or copied since.
        then, now = os.path.dirname(folder), os.path.dirname(ledger.location.folder)
        place = Place(
            *(
                now + each[len(then) :] if each and is_within(each, then) else each
                for each in fields
            )
        )
        made = stored and not is_planned(stored) and stored.worktree
        if not made or os.path.basename(made) != os.path.basename(place.worktree or ""):
            _remove(place, "".join(signature))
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
