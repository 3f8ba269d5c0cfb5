"""Running the migrations, the only thing that changes the schema, and whom they must wait for."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from os_sdlc.errors import LedgerAway
from os_sdlc.ledger.location import Location
from os_sdlc.system.locks import is_held

MIGRATIONS = Path(__file__).parent.parent / "migrations"

Execute = Callable[[str, Mapping[str, object]], Any]

_LOOKS, _LOOK_SECONDS = 12, 0.1  # a runner reads the ledger every half second
_SUPERVISED = """
    SELECT machine, dispatches.id, lock_path, deadline_at > now()
    FROM dispatches JOIN implementations ON implementations.id = implementation_id
    WHERE dispatches.state = 'pending' AND lock_path IS NOT NULL
"""
_OTHER_SESSIONS = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
"""
_BLOCKED_READERS = """
    SELECT pid FROM pg_locks
    WHERE relation = to_regclass('events') AND mode = 'AccessShareLock' AND NOT granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def upgrade(connection: Connection, version_table: str, ledger_owner: str | None = None) -> None:
    """Migrate inside the caller's locked transaction."""
    given = {"connection": connection, "version_table": version_table, "ledger_owner": ledger_owner}
    config = Config(attributes=given)
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _keeping_highest_ids(connection):
        command.upgrade(config, "head")


@contextmanager
def _keeping_highest_ids(connection: Connection) -> Iterator[None]:
    """SQLite forgets a rebuilt table's highest id, and would give it out again."""
    execute = connection.exec_driver_sql
    exists = "SELECT name FROM sqlite_master WHERE name = 'sqlite_sequence'"
    has_any = connection.dialect.name == "sqlite" and execute(exists).all()
    highest = execute("SELECT seq, name FROM sqlite_sequence").all() if has_any else []
    yield
    for id, table in highest:
        execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (id, table))


def in_use(location: Location, user: str) -> LedgerAway:
    """A runner of an earlier release would die of the new format, and its agents with it."""
    message = f"the ledger {location} needs a newer format, but {user}; it was not touched"
    remedy = "wait for that to end, or stop it with Ctrl-C; then run this again"
    return LedgerAway("ledger_in_use", message, remedy)


def earlier_user_of_file(location: Location, mark: str) -> str | None:
    """Who still needs the present format, in words. One who has `mark` open is of our release."""
    if holder := _lock_holder(location):
        return holder
    pid = _runner_that_has_open(os.path.realpath(location.address), but_not=mark)
    return f"a `run` of an earlier release is at work (process {pid})" if pid else None


def earlier_user_of_server(location: Location, execute: Execute) -> str | None:
    """Who still needs the present format, in words. It must work on every format."""
    return _lock_holder(location) or _supervisor(location, execute) or _watcher(execute)


def _lock_holder(location: Location) -> str | None:
    # The first release kept its locks outside `state`.
    for folder in {location.path_of("locks"), os.path.join(location.folder, "locks")}:
        with suppress(OSError):
            if any(is_held(os.path.join(folder, name)) for name in os.listdir(folder)):
                return "a `run` or a gate of an earlier release is at work on this machine"
    return None


def _supervisor(location: Location, execute: Execute) -> str | None:
    """Of another machine's runner we know only that it has until its dispatch's deadline."""
    for machine, id, lock, has_time in execute(_SUPERVISED, {}).fetchall():
        if is_held(lock) if machine == location.machine else has_time:
            return f"a `run` or a gate of an earlier release has dispatch {id}, on {machine}"
    return None


def _watcher(execute: Execute) -> str | None:
    """An idle runner stores nothing, but keeps reading the events. So see who queues for those.

    That tells it from the sessions of other applications in the same database.
    """
    if not execute(_OTHER_SESSIONS, {}).fetchall():
        return None
    execute("LOCK TABLE events IN ACCESS EXCLUSIVE MODE", {})
    for _ in range(_LOOKS):
        time.sleep(_LOOK_SECONDS)
        if reader := execute(_BLOCKED_READERS, {}).fetchone():
            return f"a `run` or a watch of an earlier release reads it (server process {reader[0]})"
    return None


def _runner_that_has_open(file: str, but_not: str) -> int | None:
    """Earlier runners that were given ids hold no lock between steps. Only Linux shows those."""
    with suppress(OSError):
        for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
            if file in (files := _files_of_a_runner(pid)) and but_not not in files:
                return pid
    return None


def _files_of_a_runner(pid: int) -> set[str]:
    with suppress(OSError):
        if b"run" in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
            return set(map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir()))
    return set()
