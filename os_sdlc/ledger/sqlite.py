"""The ledger as a SQLite file.

It uses the rollback journal. WAL gains a short-lived process nothing, races on first use, and
can't be read from a read-only sandbox.
"""

from __future__ import annotations

import errno
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem
from os_sdlc.ledger.location import FOLDER, Location, prepare
from os_sdlc.system.locks import exclusively
from os_sdlc.text import quoted

if TYPE_CHECKING:
    from sqlalchemy import Connection


def _read_time(stored: bytes) -> datetime:
    text = stored.decode()
    return datetime.fromisoformat(text if text.endswith(("Z", "+00:00")) else f"{text}Z")


def _stored(value: object) -> object:
    # SQLAlchemy's own format, in UTC, so that its queries and ours compare alike.
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")
    return value


sqlite3.register_converter("DATETIME", _read_time)
sqlite3.register_converter("BOOLEAN", lambda stored: stored != b"0")


class Sqlite:
    row_lock = ""  # BEGIN IMMEDIATE has locked everything

    def __init__(self, location: Location, timeout: float) -> None:
        self._location = location
        self._timeout = timeout
        with self._explained():
            if not location.exists():
                parent = os.path.dirname(location.address)
                os.makedirs(parent, exist_ok=True)
                if os.path.basename(parent) == FOLDER:
                    prepare(parent)
            self._db = self._connect(sqlite3.PARSE_DECLTYPES)

    def _connect(self, detect_types: int = 0) -> sqlite3.Connection:
        db = sqlite3.connect(
            self._location.address,
            timeout=self._timeout,
            detect_types=detect_types,
            # The driver's own BEGIN comes at the first write, after the reads that decided it.
            isolation_level=None,
            check_same_thread=False,
        )
        db.execute("PRAGMA synchronous=EXTRA")
        db.execute("PRAGMA foreign_keys=ON")
        return db

    def _queue(self, write: bool) -> AbstractContextManager[None]:
        # SQLite's busy handler sleeps and tries again, so in a burst some writers starve.
        path = f"{self._location.address}-lock"
        return exclusively(path, self._timeout) if write else nullcontext()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._explained(), self._queue(write):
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
        return self._db.execute(sql, {name: _stored(value) for name, value in parameters.items()})

    def insert(self, sql: str, parameters: Mapping[str, object]) -> int:
        return self.execute(sql, parameters).lastrowid or 0

    def revision(self) -> str | None:
        with self.transaction(write=False):
            tables = self._db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            if not tables.fetchall():
                return None
            found = self._db.execute("SELECT max(version_num) FROM alembic_version").fetchone()
            return str(found[0])

    @contextmanager
    def sqlalchemy(self, *, migrating: bool) -> Iterator[Connection]:
        from sqlalchemy import NullPool, create_engine, exc

        engine = create_engine("sqlite://", creator=self._connect, poolclass=NullPool)
        with self._explained(), self._queue(migrating):
            try:
                with engine.begin() as connection:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if migrating else "BEGIN")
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
        folder = quoted(os.path.dirname(location.address))
        message = f"the ledger {location} can't be written from here; nothing was changed"
        remedy = f"make {folder} writable (for Codex's sandbox: --add-dir {folder})"
        return LedgerReadOnly("ledger_read_only", message, remedy)
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or "no such table" in str(error):
        message = f"{location} is damaged, or is not a ledger ({error}); it was not touched"
        remedy = f"restore a backup, or set it aside and begin anew: mv {path} {path}.damaged"
        return Problem("ledger_corrupt", message, remedy)
    return None
