"""Where the ledger is. A hook in a folder with no ledger loads little else, so this stays light."""

import os
from functools import cached_property

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem
from os_sdlc.ledger.folders import FOLDER, LEDGER, STATE, WORKTREES, prepare
from os_sdlc.system import checkouts
from os_sdlc.text import quoted

if TYPE_CHECKING:
    from os_sdlc.model import Implementation

# What goes where `git clean` can't delete them.
_KEPT_SAFE = ("agents", "last-seen-at", "locks", "starting", "unstored")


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
        from os_sdlc.ledger.urls import split_url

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

    def is_home_of(self, implementation: "Implementation") -> bool:
        return implementation.machine == self.machine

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

    def subfolder(self, name: str) -> str:
        """Make it, if it is not there."""
        prepare(self.folder)
        os.makedirs(path := self.path_of(name), exist_ok=True)
        return path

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
        from os_sdlc.ledger.urls import is_keyword_form, url_from_keywords

        if is_keyword_form(named):
            return url_from_keywords(named)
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
