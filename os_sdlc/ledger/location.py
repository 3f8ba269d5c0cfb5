"""Where the ledger is. A hook in a folder with no ledger loads little else, so this stays light."""

import os
import re

from os_sdlc.errors import Problem
from os_sdlc.model import Implementation
from os_sdlc.system.checkouts import checkout_of, main_checkout, nearest_with
from os_sdlc.text import quoted

FOLDER = ".os-sdlc"
_STATE = (".gitignore", "ledger.db*", "handoffs/", "hooks/", "locks/", "logs/", "worktrees/")


class Location:
    """A SQLite file or a PostgreSQL database, and the folder for this machine's state."""

    def __init__(self, address: str, root: str, *, flagged: bool = False) -> None:
        self.address = address  # a path, or a URL that may hold a password
        self.root = root  # the main checkout
        self.flagged = flagged  # whether another process must be given --db to find it
        self.shared = "://" in address

    def __str__(self) -> str:
        if not self.shared:
            return self.address
        address = re.sub(r"(?<=[?&])(ssl)?password=[^&]*&?", "", self.address).rstrip("?&")
        return re.sub(r"(://[^:/]*):.*@", r"\1@", address, flags=re.DOTALL)

    @property
    def folder(self) -> str:
        """Where logs and locks go."""
        if self.shared:
            return os.path.join(self.root, FOLDER)
        parent = os.path.dirname(self.address)
        return parent if os.path.basename(parent) == FOLDER else f"{self.address}.d"

    @property
    def machine(self) -> str:
        # A file has one machine, whatever its name is today: laptops and containers change theirs.
        if not self.shared:
            return "local"
        return os.environ.get("OS_SDLC_MACHINE") or os.uname().nodename

    def is_home_of(self, implementation: Implementation) -> bool:
        return implementation.machine == self.machine

    def exists(self) -> bool:
        return self.shared or os.path.lexists(self.address)

    def subfolder(self, name: str) -> str:
        prepare(self.folder)
        path = os.path.join(self.folder, name)
        os.makedirs(path, exist_ok=True)
        return path

    def command(self, *words: object) -> str:
        """An os-sdlc command line that reaches this ledger when pasted."""
        flag = ("--db", self) if self.flagged else ()
        return " ".join(quoted(str(word)) for word in ("os-sdlc", *words, *flag))

    def seen_from(self, directory: str) -> "Location":
        """The same ledger, for the commands of someone who works in `directory`."""
        elsewhere = locate(None, directory).address != self.address
        return Location(self.address, self.root, flagged=self.flagged or elsewhere)


def locate(db: str | None, start: str = ".") -> Location:
    if checkout := checkout_of(start):
        root = main_checkout(checkout)
    else:
        root = nearest_with(FOLDER, start) or os.path.realpath(start)
    named = db or os.environ.get("OS_SDLC_DB")
    address = _address(named) if named else os.path.join(root, FOLDER, "ledger.db")
    # Other processes inherit the variable, but a relative path means something else after a `cd`.
    inherited = named == os.environ.get("OS_SDLC_DB") and str(named).startswith(
        ("/", "postgres", "sqlite:////")
    )
    return Location(address, root, flagged=bool(named) and not inherited)


def workplace(start: str = ".") -> str:
    """The top of the checkout that `start` is in."""
    return checkout_of(start) or locate(None, start).root


def prepare(folder: str) -> None:
    """Make a state folder, which keeps its state out of git and leaves maps in."""
    ignore = os.path.join(folder, ".gitignore")
    if not os.path.exists(ignore):
        os.makedirs(folder, exist_ok=True)
        with open(ignore, "w", encoding="utf-8") as file:
            file.writelines(f"/{name}\n" for name in _STATE)


def _address(named: str) -> str:
    scheme, is_url, rest = named.partition("://")
    dialect = scheme.partition("+")[0]
    if is_url and dialect in ("postgres", "postgresql"):
        return named
    path = rest.removeprefix("/").partition("?")[0] if is_url else named
    if (is_url and dialect != "sqlite") or path in ("", ":memory:"):
        message = "the ledger must be a SQLite file or a PostgreSQL database"
        remedy = "give --db or OS_SDLC_DB a path, sqlite:///PATH or postgresql://USER@HOST/NAME"
        raise Problem("bad_ledger_address", message, remedy)
    if os.path.isdir(file := os.path.realpath(os.path.expanduser(path))):
        remedy = f"name a file, such as {quoted(os.path.join(file, 'ledger.db'))}"
        raise Problem("bad_ledger_address", f"the ledger {file} is a directory", remedy)
    return file
