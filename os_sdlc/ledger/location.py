"""Where the ledger is: a file or an address, and the folder of our own files beside it."""

import os
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from os_sdlc.errors import Problem
from os_sdlc.ledger.folders import (
    ELSEWHERE,
    FOLDER,
    INCLUDED,
    LEDGER,
    PRIVATE,
    STATE,
    WORKTREES,
    is_a_tasks_worktree,
    is_open_to_others,
    make_private,
    prepare,
    worktrees_elsewhere,
)
from os_sdlc.system import checkouts
from os_sdlc.text import quoted

if TYPE_CHECKING:
    from os_sdlc.model import Task

_MARKERS, _LAST_SEEN = "agents", "last-seen-at"
# These go where `git clean` can't delete them.
_KEPT_SAFE = (_MARKERS, _LAST_SEEN, "locks", "starting", "unstored", ELSEWHERE, INCLUDED)
# A fenced agent may be woken again, so its marker stays until it has been silent for this long.
KEPT_SECONDS = 7 * 24 * 3600


class Location:
    """A SQLite file or a PostgreSQL database, and the folder for this machine's state."""

    def __init__(
        self, address: str, root: str, *, home: str | None = None, flagged: bool = False
    ) -> None:
        self.address = address  # a path, or a URL that may hold a password
        self.root = root  # the main checkout; where git knows of none, the caller's
        self.home = home or root  # what holds the repository's `.os-sdlc`: that, or its git folder
        self.flagged = flagged  # whether another process must be given --db to find it
        self.shared = "://" in address
        owner, name = os.path.split(os.path.dirname(address))
        # The folder that the ledger is moved and copied along with, if there is one.
        self.owner = owner if name == FOLDER and not self.shared else None

    def __str__(self) -> str:
        if not self.shared:
            return self.address
        from os_sdlc.system.postgres_login import split_url

        return str(split_url(self.address))

    @cached_property
    def folder(self) -> str:
        """Where logs and locks go."""
        if self.shared or self.owner:
            return os.path.join(self.owner or self.home, FOLDER)
        return f"{self.address}.d"

    @property
    def safe_file(self) -> str | None:
        """What a repository's `ledger.db` is a link to. None for any other ledger."""
        if self.owner and os.path.basename(self.address) == LEDGER:
            return os.path.join(self.folder, STATE, LEDGER)
        return None

    @property
    def machine(self) -> str:
        # A file has one machine, whatever its name is today: laptops and containers change theirs.
        if not self.shared:
            return "local"
        return os.environ.get("OS_SDLC_MACHINE") or os.uname().nodename

    def is_home_of(self, task: "Task") -> bool:
        return task.machine == self.machine

    def exists(self) -> bool:
        return self.shared or any(map(os.path.exists, (self.address, self.safe_file or "")))

    def path_of(self, subfolder: str) -> str:
        kept_safe = subfolder in _KEPT_SAFE and (self.shared or self.owner)
        return os.path.join(self.folder, *([STATE] if kept_safe else []), subfolder)

    def has_entries(self, subfolder: str) -> bool:
        try:
            return bool(os.listdir(self.path_of(subfolder)))
        except OSError:
            return False

    def values_to_hide(self) -> dict[str, str]:
        """Those of the files that `.worktreeinclude` names, each with its label."""
        if not self.has_entries(INCLUDED):
            return {}
        from os_sdlc.system.secret_values import noted_in

        return noted_in(self.path_of(INCLUDED))

    def may_have_moved(self) -> bool:
        """Whether its folder was not here when `note_seen_here` was last called."""
        try:
            with open(self.path_of(_LAST_SEEN), errors="surrogateescape") as file:
                machine, _, folder = file.read().partition(":")
        except OSError:
            return True
        # Another machine, or a container, may see the same folder under another path.
        return not machine or (machine == os.uname().nodename and folder != self.folder)

    def note_seen_here(self) -> None:
        with open(self.path_of(_LAST_SEEN), "w", errors="surrogateescape") as file:
            file.write(f"{os.uname().nodename}:{self.folder}")

    def subfolder(self, name: str) -> str:
        """Make it, if it is not there."""
        prepare(self.folder)
        os.makedirs(path := self.path_of(name), mode=0o700, exist_ok=True)
        make_private(path)
        return path

    def keep_private(self, file: str | None = None) -> None:
        """Close to other users what an earlier release, a clone or a restored backup left open.

        `file` is the SQLite file, once that is known to be a ledger.
        """
        in_a_repository = self.shared or self.owner
        state = os.path.join(self.folder, STATE) if in_a_repository else self.folder
        if not (is_open_to_others(state) or (file and is_open_to_others(file))):
            return
        paths = [os.path.join(self.folder, name) for name in PRIVATE if name != STATE]
        if os.path.isdir(self.path_of(ELSEWHERE)):
            paths += worktrees_elsewhere(self.root)
        if file:  # SQLite gives a new journal the mode of its database
            paths += (f"{file}-journal", f"{self.address}-lock", file)
        for path in (*paths, state):  # the two that are looked at come last
            make_private(path)

    def worktree_for(self, task_id: int, folder: str | None) -> str:
        """Where a task's worktree is to be, if the setting `worktrees` names that folder."""
        if folder in (None, self.path_of(WORKTREES)):
            return os.path.join(self.path_of(WORKTREES), str(task_id))
        from hashlib import sha256

        # Other ledgers may use the folder too, and must never take this worktree for theirs.
        tag = sha256(os.fsencode(self.folder)).hexdigest()[:6]
        return os.path.join(str(folder), f"{task_id}-{tag}")

    def current_path(self, stored: str) -> str:
        """Where a log or lock is today: its repository may have been moved or copied since."""
        _, in_a_repository, inside = stored.rpartition(f"/{FOLDER}/")
        return f"{self.folder}/{inside}" if self.owner and in_a_repository else stored

    def command(self, *words: object) -> str:
        """An os-sdlc command line that reaches this ledger when pasted."""
        flag = ("--db", self) if self.flagged else ()
        return " ".join(quoted(str(word)) for word in ("os-sdlc", *words, *flag))

    def seen_from(self, directory: str) -> "Location":
        """The same ledger, for the commands of someone who works in `directory`."""
        elsewhere = locate(None, directory).address != self.address
        return Location(self.address, self.root, home=self.home, flagged=self.flagged or elsewhere)

    def inherited(self) -> "Location":
        """The same ledger, for the commands of a child process that is given OS_SDLC_DB."""
        return Location(self.address, self.root, home=self.home)


def locate(db: str | None, start: str = ".") -> Location:
    checkout = checkouts.checkout_of(start)
    home = _home_of(checkout) if checkout else _home_outside_a_checkout(start)
    root = checkout if checkout and checkouts.is_git_folder(home) else home
    variable = os.environ.get("OS_SDLC_DB")
    if not (named := db or variable):
        return Location(os.path.join(home, FOLDER, LEDGER), root, home=home)
    address = _address(named, start if db else ".")
    # Other processes inherit the variable, but a relative path means something else after a `cd`.
    absolute = "://" in address or named.startswith(("/", "sqlite:////"))
    return Location(address, root, home=home, flagged=not (named == variable and absolute))


def workplace(start: str = ".") -> str:
    """The top of the checkout that `start` is in."""
    return checkouts.checkout_of(start) or locate(None, start).root


def main_checkout_of(repository: str, start: str | None = None) -> str:
    """Where its settings are. `start` is a folder that the caller works in.

    Git knows of no main checkout for a bare repository, or one made with --separate-git-dir. So we
    note the first of the person's own that we are run in. Until then, it is the git folder.
    """
    if not checkouts.is_git_folder(repository):
        return repository

    def is_the_persons(path: str) -> bool:
        is_one = checkouts.is_checkout(path) and checkouts.common_git_folder(path) == repository
        return is_one and not is_a_tasks_worktree(path)

    note = os.path.join(repository, "os-sdlc-main-checkout")
    if is_the_persons(noted := checkouts.path_in(note)):
        return noted
    if not (start and (here := checkouts.checkout_of(start)) and is_the_persons(here)):
        return repository
    with suppress(OSError), open(note, "wb") as file:  # a sandbox may not let us write
        file.write(os.fsencode(here))
    return here


def _home_of(checkout: str) -> str:
    # What lies in a `.os-sdlc` belongs to it. In a copy, its `.git` would lead to the original.
    holder, _, inside = checkout.rpartition(f"/{FOLDER}/")
    if holder and (inside == STATE or os.path.dirname(inside) == WORKTREES):
        return holder
    repository = checkouts.repository_of(checkout)
    if os.path.isfile(f"{checkout}/.git"):
        # A sparse submodule's ledger may have been made in its git folder.
        common = checkouts.common_git_folder(checkout)
        if _has_a_ledger(common) and not _has_a_ledger(repository):
            return common
    return repository


def _home_outside_a_checkout(start: str) -> str:
    for folder in checkouts.folders_above(start):
        if os.path.isdir(os.path.join(folder, FOLDER)) or checkouts.is_git_folder(folder):
            return folder
    return os.path.realpath(start)


def _has_a_ledger(folder: str) -> bool:
    return Location(os.path.join(folder, FOLDER, LEDGER), folder).exists()


def _address(named: str, start: str) -> str:
    scheme, is_url, rest = named.partition("://")
    dialect = scheme.partition("+")[0]
    if is_url and dialect in ("postgres", "postgresql"):
        return named
    if "=" in scheme:
        from os_sdlc.system.postgres_login import as_url

        if url := as_url(named):
            return url
    path = rest.removeprefix("/").partition("?")[0] if is_url else named
    if (is_url and dialect != "sqlite") or path in ("", ":memory:"):
        message = "the ledger must be a SQLite file or a PostgreSQL database"
        remedy = "give --db or OS_SDLC_DB a path, sqlite:///PATH or postgresql://USER@HOST/NAME"
        raise Problem("bad_ledger_address", message, remedy)
    if os.path.isdir(file := os.path.realpath(os.path.join(start, os.path.expanduser(path)))):
        remedy = f"name a file, such as {quoted(os.path.join(file, LEDGER))}"
        raise Problem("bad_ledger_address", f"the ledger {file} is a directory", remedy)
    if file.endswith(f"/{FOLDER}/{STATE}/{LEDGER}"):  # one ledger, one address
        return os.path.join(os.path.dirname(os.path.dirname(file)), LEDGER)
    return file


def _marker_of(location: Location, agent_id: str) -> str:
    name = "".join(each for each in agent_id[:200] if each.isascii() and each.isalnum())
    return f"{location.path_of(_MARKERS)}/agent-{name}"


def is_marked(location: Location, agent_id: str) -> bool:
    """Whether the hooks of this agent's tool calls must ask the ledger.

    A marker too many only costs time, but a missing one loses a note or a fence.
    """
    return os.path.exists(_marker_of(location, agent_id))


def mark_agent(location: Location, agent_id: str) -> None:
    with suppress(OSError):  # as in a sandbox; its hooks run outside, and mark it too
        if not is_marked(location, agent_id):
            _remove_old(location.subfolder(_MARKERS))
        open(_marker_of(location, agent_id), "w").close()


def unmark_agent(location: Location, agent_id: str) -> None:
    with suppress(OSError):
        os.unlink(_marker_of(location, agent_id))


def _remove_old(folder: str) -> None:
    for path in (f"{folder}/{name}" for name in os.listdir(folder)):
        with suppress(FileNotFoundError):
            if time.time() - os.path.getmtime(path) > KEPT_SECONDS:
                os.unlink(path)
