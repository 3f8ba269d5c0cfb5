"""A base branch: the turn to land on it, and moving it together with its checkout."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from hashlib import sha256
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import git_folder, is_checkout
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.system.locks import discard
from os_sdlc.text import quoted
from os_sdlc.worktrees.landing import checkouts
from os_sdlc.worktrees.landing.checkouts import file_above
from os_sdlc.worktrees.landing.history import (
    Difference,
    changed_paths,
    differences,
    holds_commit,
    tip_of,
)
from os_sdlc.worktrees.landing.recovery import (
    PAUSE_SECONDS,
    REFTABLE_LOCK,
    Journal,
    remove_dead_locks,
)
from os_sdlc.worktrees.landing.results import Blocked, Stopped

PATIENCE_SECONDS = 10.0

_JOURNALS, _MOVE = "os-sdlc-bases", "move"
_READ_TREE = ("read-tree", "--no-recurse-submodules", "-m", "-u")

# It raises if the landing has been called off, and nobody can call it off while its block runs.
Fence = Callable[[], AbstractContextManager[object]]


class IndexLock:
    """`index.lock` is a hard link to a file of ours, which proves whose it is."""

    def __init__(self, checkout: str, owner: str) -> None:
        self.checkout = checkout
        self._index = os.path.join(git_folder(checkout), "index")
        self._lock = f"{self._index}.lock"
        self._proof = os.path.join(git_folder(checkout), f"os-sdlc-{owner}.proof")
        self._draft = os.path.join(git_folder(checkout), f"os-sdlc-{owner}.index")

    def take(self) -> None:
        """It may be ours already, from a landing that was killed."""
        open(self._proof, "a").close()
        give_up = time.monotonic() + PATIENCE_SECONDS
        while not self._is_ours():
            try:
                os.link(self._proof, self._lock)
            except FileExistsError:
                if time.monotonic() > give_up:
                    remedy = f"wait for it; or, if no git is running: rm {quoted(self._lock)}"
                    raise Blocked(f"another git is at work in {self.checkout}", remedy) from None
                time.sleep(PAUSE_SECONDS)

    def draft(self, git: Git) -> Git:
        """Git in the checkout, on a fresh copy of its index."""
        self._discard_draft()
        with suppress(FileNotFoundError):
            shutil.copy2(self._index, self._draft)
        git = git.at(self.checkout).with_variables(GIT_INDEX_FILE=self._draft)
        git.agrees("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
        return git

    def keep_draft(self) -> None:
        os.replace(self._draft, self._index)

    def release(self) -> None:
        self._discard_draft()
        if self._is_ours():
            os.unlink(self._lock)
        discard(self._proof)

    def _discard_draft(self) -> None:
        discard(self._draft)
        discard(f"{self._draft}.lock")

    def _is_ours(self) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samefile(self._proof, self._lock)
        return False


def catch_up(git: Git, old: str, new: str) -> None:
    """Update a checkout after a move that was cut short. `git` has a refreshed copy of its index.

    The user may have worked there since. So a file is rewritten only if it is the old one, is
    missing, or is the start of the new one. Any other is theirs, and shows as their change.
    """
    changed_since = changed_paths(git, new, "HEAD")
    staged, tags = _index(git)
    behind = [
        each
        for each in differences(git, old, new)
        if staged.get(each.path) == each.old and each.path not in changed_since
    ]
    edited = set(git.entries("diff-files", "--name-only", "--ignore-submodules"))
    files = [each for each in behind if not each.is_submodule and tags.get(each.path) != "S"]
    for each in files:
        is_old = tags.get(each.path) == "H" and each.path not in edited
        if not file_above(git.directory, each.path) and (is_old or _is_begun(git, each, new)):
            _remove(git.directory, each.path)
    lines = (f"{each.new or '0 ' + '0' * len(new)}\t{each.path}\0" for each in behind)
    git("update-index", "-z", "--index-info", stdin="".join(lines))
    if left_out := [each.path for each in behind if each.new and tags.get(each.path) == "S"]:
        git.for_paths(left_out, "update-index", "--skip-worktree")
    missing = [
        each.path
        for each in behind
        if each.new and each.path not in left_out and _is_free(git.directory, each.path)
    ]
    git.for_paths(missing, "checkout-index", "--index")


def _index(git: Git) -> tuple[dict[str, str], dict[str, str]]:
    """Each path's entry, and its tag: H if git watches the file, S if the checkout omits it."""
    entries, tags = {}, {}
    for line in git.entries("ls-files", "--stage", "-v"):
        about, _, path = line.partition("\t")
        tags[path], mode, id, stage = about.split()
        entries[path] = f"{mode} {id}" if stage == "0" else "unmerged"
    return entries, tags


def _is_begun(git: Git, change: Difference, commit: str) -> bool:
    """Whether the file holds the start of what the commit has, as a killed git would leave it."""
    path = os.path.join(git.directory, change.path)
    if not change.new or os.path.islink(path) or not os.path.isfile(path):
        return False
    whole = os.fsencode(git("cat-file", "--filters", f"{commit}:{change.path}")) + b"\n"
    with open(path, "rb") as file:
        return whole.startswith(file.read())


def _remove(checkout: str, path: str) -> None:
    with suppress(OSError):  # it stops at the first folder that holds anything else
        os.unlink(os.path.join(checkout, path))
        while path := os.path.dirname(path):
            os.rmdir(os.path.join(checkout, path))


def _is_free(checkout: str, path: str) -> bool:
    return not (os.path.lexists(os.path.join(checkout, path)) or file_above(checkout, path))


class Move(NamedTuple):
    branch: str
    old: str
    new: str
    checkouts: Sequence[str]


class Base:
    """Whoever holds its journal has the turn. That is in git's folder, which all ledgers share."""

    def __init__(self, common_git_folder: str, branch: str) -> None:
        self.branch, self._ref = branch, f"refs/heads/{branch}"
        self._common = common_git_folder
        self._name = sha256(os.fsencode(branch)).hexdigest()[:16]
        self.journal = Journal(os.path.join(common_git_folder, _JOURNALS, self._name))

    def move(
        self, git: Git, move: Move, changes: Sequence[Difference], message: str, fence: Fence
    ) -> bool:
        """Return False, changing nothing, if someone else has moved it."""
        self.journal.write(_MOVE, move)
        try:
            self._move(git, move, changes, message, fence)
        except (Problem, OSError) as error:
            was_killed = isinstance(error, GitFailed) and error.was_killed
            if self.finish_move(git, was_killed=was_killed):
                return True
            if tip_of(git, self.branch) != move.old and not isinstance(error, Stopped):
                return False
            raise
        self._end(move)
        return True

    def _move(
        self, git: Git, move: Move, changes: Sequence[Difference], message: str, fence: Fence
    ) -> None:
        drafts = []
        for lock in self._locks(move):
            lock.take()
            if self._is_checked_out(git, lock.checkout):  # only now can that not change
                checkouts.refuse_what_is_under_way(git.at(lock.checkout))
                drafts.append((lock, draft := lock.draft(git)))
                _refuse_to_overwrite(draft, move, changes)
        with fence():
            git("update-ref", "--create-reflog", "-m", message, self._ref, move.new, move.old)
        for lock, draft in drafts:
            draft(*_READ_TREE, move.old, move.new)
            lock.keep_draft()

    def finish_move(self, git: Git, *, was_killed: bool = True) -> bool:
        """Finish or clear away a move that was cut short. Return whether the base had moved."""
        if not (entry := self.journal.read(_MOVE)):
            return False
        move = Move(*entry)
        if was_killed:
            remove_dead_locks(self._ref_locks(move))
        tip = tip_of(git, self.branch)
        has_moved = bool(tip and holds_commit(git, tip, move.new))
        for lock in self._locks(move) if has_moved else ():
            if self._is_checked_out(git, lock.checkout):
                self._catch_up(git, move, lock)
        self._end(move)
        return has_moved

    def is_moving(self) -> bool:
        return bool(self.journal.read(_MOVE))

    def finish_killed_move(self) -> None:
        """Unless someone has the turn, who then does it."""
        if self.is_moving():
            with self.journal.if_free() as turn:
                if turn is not None:
                    self.finish_move(Git.in_git_folder(self._common)._replace(locks=[turn]))

    def _catch_up(self, git: Git, move: Move, lock: IndexLock) -> None:
        # If this fails, the lock stays: a commit from the old index would undo the landing.
        try:
            lock.take()
            catch_up(lock.draft(git), move.old, move.new)
            lock.keep_draft()
        except (Problem, OSError) as error:
            why = error.message if isinstance(error, Problem) else error
            message = f"{self.branch} has moved, but {lock.checkout} could not follow it: {why}"
            raise Blocked(message, "mend that, and land again before you commit there") from None

    def _end(self, move: Move) -> None:
        for lock in self._locks(move):
            lock.release()
        self.journal.drop(_MOVE)

    def _locks(self, move: Move) -> list[IndexLock]:
        return [IndexLock(each, self._name) for each in move.checkouts if is_checkout(each)]

    def _is_checked_out(self, git: Git, checkout: str) -> bool:
        return git.at(checkout)("branch", "--show-current") == self.branch

    def _ref_locks(self, move: Move) -> list[str]:
        """Those that our `update-ref` may have left. One that names another commit is not ours."""
        path = os.path.join(self._common, f"{self._ref}.lock")
        heads = [
            os.path.join(each, "HEAD.lock")
            for each in (self._common, *map(git_folder, move.checkouts))
        ]
        heads.append(os.path.join(self._common, REFTABLE_LOCK))
        with suppress(FileNotFoundError), open(path) as file:
            return [path, *heads] if move.new.startswith(file.read().strip()) else []
        return heads


def _refuse_to_overwrite(git: Git, move: Move, changes: Sequence[Difference]) -> None:
    edited = set(git.entries("diff-index", "--name-only", "--ignore-submodules", move.old, "--"))
    checkouts.refuse_to_overwrite(git.directory, edited, changes)
    try:
        git(*_READ_TREE, "--dry-run", move.old, move.new)
    except GitFailed as refusal:
        if refusal.status != 128:
            raise
        message = f"uncommitted work is in the way: {refusal.message}"
        raise Blocked(message, checkouts.MOVE_IT_AWAY) from None


def finish_killed_moves(common_git_folder: str) -> None:
    """For each base of the repository on which nobody is landing now."""
    journals = os.path.join(common_git_folder, _JOURNALS)
    for name in os.listdir(journals) if os.path.isdir(journals) else ():
        if entry := Journal(os.path.join(journals, name)).read(_MOVE):
            Base(common_git_folder, Move(*entry).branch).finish_killed_move()
