"""The ledger as a SQLite file. A repository's lies in `state/`, with `ledger.db` a link to it.

It uses the rollback journal. WAL gains a short-lived process nothing, races on first use, and
can't be read from a read-only sandbox.
"""

from __future__ import annotations

import errno
import os
import signal
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem
from os_sdlc.ledger.folders import LEDGER, STATE, prepare
from os_sdlc.ledger.location import Location
from os_sdlc.system.locks import discard, exclusively, present_at
from os_sdlc.text import quoted

if TYPE_CHECKING:
    from sqlalchemy import Connection

RowFactory = Callable[[sqlite3.Cursor, tuple[object, ...]], tuple[object, ...]]


def real_file(location: Location) -> str:
    """The file to open. If `git clean` took the link, it is made again."""
    link, safe = location.address, location.safe_file
    if not safe or os.path.islink(link) or not os.path.exists(safe):
        return os.path.realpath(link)
    # An empty file is what `sqlite3` leaves when someone opens the missing link.
    if os.path.exists(link) and os.path.getsize(link):
        return os.path.realpath(link)
    with suppress(OSError):  # a read-only sandbox can read the ledger without it
        prepare(location.folder)
        os.replace(_new_link(link), link)
    return safe


def is_exposed(location: Location, file: str) -> bool:
    """Whether `git clean` would delete the file: it is new, restored, or from an older release."""
    return location.safe_file is not None and file == location.address


def move_to_safety(location: Location) -> None:
    """Call it under the write lock. At every moment, `ledger.db` opens the ledger."""
    link, safe = location.address, location.safe_file
    if not safe or os.path.islink(link):
        return
    prepare(location.folder)
    new_link = _new_link(link)
    if os.path.exists(safe) and not os.path.samefile(link, safe):  # someone restored a backup
        set_aside = f"{safe}.replaced-{time.strftime('%Y%m%d-%H%M%S')}"
        for suffix in ("-journal", ""):
            with suppress(FileNotFoundError):
                os.rename(safe + suffix, set_aside + suffix)
    if not os.path.exists(safe):
        discard(f"{safe}-journal")  # another ledger's, which SQLite would play into this one
        os.link(link, safe)
    os.replace(new_link, link)
    discard(f"{link}-journal")
    for folder in (os.path.dirname(safe), location.folder):
        sync_folder(folder)


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _new_link(beside: str) -> str:
    path = f"{beside}-link-{os.urandom(4).hex()}"
    os.symlink(os.path.join(STATE, LEDGER), path)
    return path


# SQLite has no such types, and its converters belong to the whole process. So we go by the name.
TIMES = ("_at", "_until", "time")  # how each such name ends
FLAGS = (
    *("accepted_late", "approved", "foreground", "goes_alone", "holds", "is_review"),
    *("is_mendable", "is_revert"),
    *("prompt_unconfirmed", "refused", "relayed", "reminded", "tested_dirty", "watched"),
)


def _read_time(text: str) -> datetime:
    return datetime.fromisoformat(text if text.endswith(("Z", "+00:00")) else f"{text}Z")


@lru_cache(maxsize=256)
def _row_factory(columns: Sequence[Sequence[Any]]) -> RowFactory | None:
    """What gives times and flags their types, in rows of these columns."""
    readers: list[tuple[int, Callable[[Any], object]]] = [
        (index, bool if name in FLAGS else _read_time)
        for index, (name, *_) in enumerate(columns)
        if name in FLAGS or name.endswith(TIMES)
    ]

    def typed(_: sqlite3.Cursor, stored: tuple[object, ...]) -> tuple[object, ...]:
        row = list(stored)
        for index, read in readers:
            if row[index] is not None:
                row[index] = read(row[index])
        return tuple(row)

    return typed if readers else None


def _stored(value: object) -> object:
    # SQLAlchemy's own format, in UTC, so that its queries and ours compare alike.
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")
    return value


class Sqlite:
    row_lock = ""  # BEGIN IMMEDIATE has locked everything
    version_table = "alembic_version"

    def __init__(self, location: Location, timeout: float) -> None:
        self._location = location
        self._timeout = timeout
        self._queue_file = f"{location.address}-lock"
        with self._explained():
            if not location.exists():
                self._create()
            self._open()

    def _open(self) -> None:
        self._file = real_file(self._location)
        if not os.path.getsize(self._file) and self._was_emptied():
            raise _damaged(self._location, "it is empty")
        self._db = self._connect(self._file)
        self._db.execute("PRAGMA foreign_keys=ON")

    def _create(self) -> None:
        """Make it whole under another name, so that an empty file is never a ledger half made."""
        if self._location.owner:
            prepare(self._location.folder)
        os.makedirs(os.path.dirname(self._location.address), exist_ok=True)
        with self._queue(write=True):
            if not self._location.exists():
                file = os.path.realpath(self._location.address)
                for leftover in ("-new", "-new-journal", "-journal"):
                    discard(file + leftover)
                os.close(os.open(f"{file}-new", os.O_CREAT, 0o600))
                self._migrate(f"{file}-new")
                os.rename(f"{file}-new", file)
                sync_folder(os.path.dirname(file))

    def _was_emptied(self) -> bool:
        """As against a new, empty file that someone offers us, such as one from `mktemp`."""
        if self._file != self._location.safe_file and not os.path.exists(self._queue_file):
            return False
        with self._queue(write=True):  # another process may be filling such a file
            return not os.path.getsize(self._file)

    def _connect(self, file: str) -> sqlite3.Connection:
        db = sqlite3.connect(
            file,
            timeout=self._timeout,
            # The driver's own BEGIN comes at the first write, after the reads that decided it.
            isolation_level=None,
            check_same_thread=False,
        )
        db.execute("PRAGMA synchronous=EXTRA")
        db.execute("PRAGMA fullfsync=ON")  # on macOS, a plain fsync stops at the disk's cache
        return db

    def _queue(self, write: bool) -> AbstractContextManager[None]:
        # SQLite's busy handler sleeps and tries again, so in a burst some writers starve.
        return exclusively(self._queue_file, self._timeout) if write else nullcontext()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._explained(), _ctrl_z_put_off(), self._queue(write):
            if write:
                # Blanking the journal is as durable as deleting it, and a third cheaper. Set only
                # here, once the file is known to be ours: on another's, it would switch WAL off.
                self._db.execute("PRAGMA journal_mode=PERSIST")
                self._db.execute("PRAGMA journal_size_limit=1048576")
            # Commands read, decide, then write. A deferred transaction that loses that race fails
            # at once with "database is locked"; one that asks for the lock first waits its turn.
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._db.commit()
            finally:
                self._db.rollback()

    def execute(self, sql: str, parameters: Mapping[str, object]) -> sqlite3.Cursor:
        stored = {name: _stored(value) for name, value in parameters.items()}
        cursor = self._db.execute(sql, stored)
        cursor.row_factory = _row_factory(cursor.description or ())
        return cursor

    def insert(self, sql: str, parameters: Mapping[str, object]) -> int:
        return self.execute(sql, parameters).lastrowid or 0

    def execute_for_each(
        self, sql: str, rows: Sequence[Mapping[str, object]], shared: Mapping[str, object]
    ) -> None:
        shared = {name: _stored(value) for name, value in shared.items()}
        self._db.executemany(sql, ({**shared, **row} for row in rows))

    def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        counter = self._db.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = ?", [table])
        last = counter.fetchone()[0] or 0
        self._db.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])
        self._db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table, last + count])
        return range(last + 1, last + count + 1)

    def revision(self) -> str | None:
        with self.transaction(write=False):
            tables = self._db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            if not tables.fetchall():
                return None
            found = self._db.execute("SELECT max(version_num) FROM alembic_version").fetchone()
            return str(found[0])

    def migrate(self, latest: str) -> None:
        mark = f"{self._location.address}-upgrade"
        with present_at(mark):
            from os_sdlc.ledger.upgrade import earlier_user_of_file, in_use

            user = self.revision() and earlier_user_of_file(self._location, mark)
            if user and self.revision() != latest:  # or one of ours has just migrated
                raise in_use(self._location, user)
            with self._explained(), self._queue(write=True):
                self._migrate(self._file)

    def _migrate(self, file: str) -> None:
        """Foreign keys are off meanwhile: to change a table, SQLite copies it and drops the old."""
        from os_sdlc.ledger.upgrade import upgrade

        with self._through_sqlalchemy(file, "BEGIN IMMEDIATE") as connection:
            # Someone may have deleted rows by hand. That must not lock them out.
            before = _broken_keys(connection)
            upgrade(connection, self.version_table, self._location.owner)
            if _broken_keys(connection) > before:
                message = f"upgrading {self._location} would break its rows, so it was not touched"
                raise Problem("internal_error", message, "this is a bug: please report it")

    def protect_file(self) -> None:
        """Move the file out of the reach of `git clean`, now that it is known to be a ledger."""
        if is_exposed(self._location, self._file):
            # Where it can't be moved, as on a disk without links, it works as it lies.
            with suppress(LedgerReadOnly), self.transaction(write=True), suppress(OSError):
                move_to_safety(self._location)
            self._db.close()
            with self._explained():
                self._open()
        self._location.keep_private(self._file)

    @contextmanager
    def sqlalchemy(self) -> Iterator[Connection]:
        with self._explained(), self._through_sqlalchemy(self._file, "BEGIN") as connection:
            yield connection

    @contextmanager
    def _through_sqlalchemy(self, file: str, begin: str) -> Iterator[Connection]:
        from sqlalchemy import NullPool, create_engine, exc

        engine = create_engine("sqlite://", creator=lambda: self._connect(file), poolclass=NullPool)
        try:
            with engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
                connection.exec_driver_sql(begin)
                yield connection
        except exc.DBAPIError as error:
            raise error.orig or error from None

    def now(self) -> datetime:
        return datetime.now(UTC)

    def skew(self) -> timedelta:
        return timedelta()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise _explain(error, self._location) or error from None


class InMemory(Sqlite):
    """An empty ledger with no file, for trying the rules out."""

    def __init__(self) -> None:
        from sqlalchemy import StaticPool, create_engine

        from os_sdlc.ledger.schema import metadata

        self._db = sqlite3.connect(":memory:", detect_types=sqlite3.PARSE_DECLTYPES)
        engine = create_engine("sqlite://", creator=lambda: self._db, poolclass=StaticPool)
        metadata.create_all(engine)


@contextmanager
def _ctrl_z_put_off() -> Iterator[None]:
    """A process that was suspended inside a transaction would block every commit."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _explain(error: Exception, location: Location) -> Problem | None:
    name = getattr(error, "sqlite_errorname", "")
    number = getattr(error, "errno", None)
    path = quoted(location.address)
    if isinstance(error, TimeoutError) or name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        message = f"the ledger {location} stayed locked by another process; nothing was changed"
        return LedgerAway("ledger_locked", message, f"run this again; `lsof {path}` shows who")
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")) or number in (errno.ENOSPC, errno.EDQUOT):
        message = f"the disk of the ledger {location} is full or failing ({error})"
        return Problem("ledger_full", message, f"free some space (`df -h {path}`); run this again")
    denied = number in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)
    if denied or name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        # Not the whole of `.os-sdlc`, which also holds the maps and every task's worktree.
        folder = quoted(os.path.dirname(os.path.realpath(location.address)))
        message = f"the ledger {location} can't be written from here; nothing was changed"
        remedy = f"make {folder} writable (in an agent's sandbox, give its host --add-dir {folder})"
        return LedgerReadOnly("ledger_read_only", message, remedy)
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or "no such table" in str(error):
        return _damaged(location, str(error))
    return None


def _damaged(location: Location, how: str) -> Problem:
    file = quoted(real_file(location))
    message = f"{location} is damaged, or is not a ledger ({how}); it was not touched"
    remedy = f"restore a backup, or set it aside and begin anew: mv {file} {file}.damaged"
    return Problem("ledger_corrupt", message, remedy)


def _broken_keys(connection: Connection) -> int:
    return len(connection.exec_driver_sql("PRAGMA foreign_key_check").all())
