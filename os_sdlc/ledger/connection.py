"""Opening the ledger, and its transactions. Statements are portable SQL with :named parameters."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING, Any, Protocol, Self

from os_sdlc.errors import Problem, missing_extra
from os_sdlc.ledger.folders import exclude_nested_repositories
from os_sdlc.ledger.location import Location
from os_sdlc.ledger.sqlite import InMemory, Sqlite
from os_sdlc.text import hide

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Every migration, oldest first. Asking Alembic would cost each command ten times its own work.
REVISIONS = tuple(f"{number:04}" for number in range(1, 17))
LOCK_SECONDS = 20
MAX_ID = 2**63 - 1
# The parameters that hold what an agent or a command wrote, which may quote a secret.
_OUTPUT = ("content", "detail", "gist", "command", "result")

Row = Sequence[Any]
Warn = Callable[[str], None]


class Database(Protocol):
    """The little that differs between SQLite and PostgreSQL."""

    row_lock: str
    version_table: str

    def transaction(self, *, write: bool) -> AbstractContextManager[None]: ...
    def execute(self, sql: str, parameters: Mapping[str, object]) -> Any: ...
    def insert(self, sql: str, parameters: Mapping[str, object]) -> int: ...
    def execute_for_each(
        self, sql: str, rows: Sequence[Mapping[str, object]], shared: Mapping[str, object]
    ) -> None: ...
    def reserve_ids(self, table: str, count: int) -> Sequence[int]: ...
    def revision(self) -> str | None: ...
    def migrate(self, latest: str) -> None: ...
    def protect_file(self) -> None: ...
    def sqlalchemy(self) -> AbstractContextManager[Connection]: ...
    def now(self) -> datetime: ...
    def skew(self) -> timedelta: ...
    def close(self) -> None: ...


class Transaction:
    def __init__(self, database: Database, location: Location, warn: Warn) -> None:
        self._database = database
        self.warn = warn
        self.location = location
        self.after_commit: list[Callable[[], None]] = []

    @cached_property
    def _values_to_hide(self) -> dict[str, str]:
        return self.location.values_to_hide()

    def as_stored(self, output: str) -> str:
        return hide(storable(output), self._values_to_hide)

    def _storable(self, parameters: Mapping[str, object]) -> dict[str, object]:
        stored = dict(parameters)
        for name, value in parameters.items():
            if isinstance(value, str):
                stored[name] = self.as_stored(value) if name in _OUTPUT else storable(value)
        return stored

    def execute(self, sql: str, /, **parameters: object) -> int:
        """Run a statement, and return how many rows it changed."""
        return int(self._database.execute(sql, self._storable(parameters)).rowcount)

    def insert(self, sql: str, /, **parameters: object) -> int:
        """Insert a row, and return its id."""
        return self._database.insert(sql, self._storable(parameters))

    def execute_for_each(
        self, sql: str, rows: Sequence[Mapping[str, object]], /, **shared: object
    ) -> None:
        """Run a statement once for each row of parameters. Only `shared` may hold a time."""
        if rows:
            self._database.execute_for_each(
                sql, list(map(self._storable, rows)), self._storable(shared)
            )

    def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        return self._database.reserve_ids(table, count)

    def rows(self, sql: str, /, **parameters: object) -> list[Row]:
        return list(self._database.execute(sql, self._storable(parameters)).fetchall())

    def locked_rows(self, sql: str, /, **parameters: object) -> list[Row]:
        """Read rows, and keep other writers from them until this transaction ends."""
        return self.rows(sql + self._database.row_lock, **parameters)

    def lock_ledger(self) -> None:
        """Take turns with every transaction that calls this. Call it before locking any row."""
        self.locked_rows(f"SELECT version_num FROM {self._database.version_table}")  # its only row

    def skew(self) -> timedelta:
        """What to add to a time by this machine's clock to get the ledger's."""
        return self._database.skew()


class Ledger:
    """An open ledger. Threads may share it: they take turns."""

    def __init__(self, database: Database, location: Location, warn: Warn) -> None:
        self._database = database
        self.warn = warn
        self._turn = RLock()
        self.location = location

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        tx = Transaction(self._database, self.location, self.warn)
        with self._turn, self._database.transaction(write=True):
            yield tx
        for action in tx.after_commit:
            action()

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """One consistent look. Keep it short: on SQLite, a commit waits for it."""
        with self._turn, self._database.transaction(write=False):
            yield Transaction(self._database, self.location, self.warn)

    def between_transactions(self) -> AbstractContextManager[object]:
        """Keep every thread of this process out of the ledger meanwhile."""
        return self._turn

    @contextmanager
    def sqlalchemy(self) -> Iterator[Connection]:
        with self._turn, self._database.sqlalchemy() as connection:
            yield connection

    def now(self) -> datetime:
        """The time by the clock that sets deadlines: the server's, where there is one."""
        with self._turn:
            return self._database.now()


def connect(location: Location, *, create: bool = False, warn: Warn = lambda text: None) -> Ledger:
    """Open the ledger, and bring its schema up to date."""
    if not create and not location.exists():
        remedy = "run this in the right repository, or see how to begin: os-sdlc start --help"
        raise Problem("no_ledger", f"there is no ledger at {location}", remedy)
    database = _database_for(location)
    try:
        if _known_revision(database, location) != REVISIONS[-1]:
            database.migrate(REVISIONS[-1])
        database.protect_file()
        if create:
            exclude_nested_repositories(location.folder)
    except BaseException:
        database.close()
        raise
    return Ledger(database, location, warn)


@contextmanager
def scratch(location: Location) -> Iterator[Transaction]:
    """A transaction on an empty ledger in memory. `location` is only for the words of commands.

    It never commits, so nothing that follows a commit happens, such as notifying a person.
    """
    with closing(InMemory()) as database:
        yield Transaction(database, location, warn=lambda text: None)


def is_made(location: Location) -> bool:
    """Whether there is a ledger: `connect` would make one in an empty file or database."""
    if not location.exists():
        return False
    database = _database_for(location)
    try:
        return database.revision() is not None
    finally:
        database.close()


def _database_for(location: Location) -> Database:
    timeout = _lock_timeout()
    if location.shared:
        try:
            from os_sdlc.ledger.postgres import Postgres
        except ImportError:
            raise missing_extra("postgres", "a PostgreSQL ledger") from None
        return Postgres(location, timeout)
    return Sqlite(location, timeout)


def _lock_timeout() -> float:
    given = os.environ.get("OS_SDLC_LOCK_TIMEOUT") or str(LOCK_SECONDS)
    if not given.replace(".", "", 1).isdecimal():
        message = f"OS_SDLC_LOCK_TIMEOUT is {given!r}, not a number of seconds"
        raise Problem("bad_setting", message, "unset OS_SDLC_LOCK_TIMEOUT")
    return float(given)


def _known_revision(database: Database, location: Location) -> str | None:
    revision = database.revision()
    if revision is not None and revision not in REVISIONS:
        message = f"the ledger {location} is from a newer release (format {revision})"
        raise Problem("ledger_too_new", message, "upgrade os-sdlc; the ledger was not touched")
    return revision


def id_list(ids: Iterable[int]) -> str:
    """For `IN (...)`, which must not be empty. An id that is too large to store matches nothing."""
    return ", ".join(f"{min(id, MAX_ID):d}" for id in ids)


def storable(text: str) -> str:
    """The text as both databases can hold it: no NUL, and no half of a surrogate pair."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\N{SYMBOL FOR NULL}")
