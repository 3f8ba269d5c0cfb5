"""The ledger as a PostgreSQL database that several machines share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, CursorResult, create_engine, exc, make_url, text

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem, missing_extra
from os_sdlc.ledger.location import Location
from os_sdlc.text import one_line

_MIGRATION_LOCK = 0x5D1C
# Unless the URL says otherwise. A server that vanishes sends no word of it, and the system's own
# limits would leave a command waiting for hours.
_PATIENCE = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# With such an @, a part of the password would be looked up, and printed, as the host's name.
_STRAY_AT = r"(?s)@.*@|[?&](ssl)?password=.*@"
_statement = lru_cache(maxsize=256)(text)


class Postgres:
    row_lock = " FOR UPDATE"

    def __init__(self, location: Location, timeout: float) -> None:
        self._location = location
        self._skew = timedelta()
        self._connection: Connection
        try:
            if re.search(_STRAY_AT, location.address):
                raise ValueError
            url = make_url(location.address).set(drivername="postgresql+psycopg")
            # A machine that dies inside a transaction must not keep its row locks for ever.
            options = (
                f"-c lock_timeout={timeout * 1000:.0f} -c idle_in_transaction_session_timeout=60s"
                f" -c timezone=UTC {url.query.get('options', '')}"
            )
            patience = {name: url.query.get(name, value) for name, value in _PATIENCE.items()}
            self._engine = create_engine(
                url,
                pool_size=1,
                hide_parameters=True,
                connect_args={"options": options, **patience},
            )
        except ImportError:
            raise missing_extra("postgres", "a PostgreSQL ledger") from None
        except (ValueError, exc.ArgumentError):
            remedy = "write postgresql://USER:PASSWORD@HOST:PORT/NAME, with any other @ as %40"
            raise Problem("bad_ledger_address", "the ledger's URL is malformed", remedy) from None

    @contextmanager
    def _begin(self, isolation: str) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                connection.execution_options(isolation_level=isolation)
                with connection.begin():
                    yield connection
        except exc.DBAPIError as error:
            raise _explain(error, self._location) or error from None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        # A writer must see what the last holder of its row lock committed; a reader, one moment.
        with self._begin("READ COMMITTED" if write else "REPEATABLE READ") as self._connection:
            yield

    def execute(self, sql: str, parameters: Mapping[str, object]) -> CursorResult[Any]:
        return self._connection.execute(_statement(sql), parameters)

    def insert(self, sql: str, parameters: Mapping[str, object]) -> int:
        return int(self.execute(f"{sql} RETURNING id", parameters).scalar_one())

    def revision(self) -> str | None:
        with self.transaction(write=False):
            if not self.execute("SELECT to_regclass('alembic_version')", {}).scalar():
                return None
            return str(self.execute("SELECT max(version_num) FROM alembic_version", {}).scalar())

    @contextmanager
    def sqlalchemy(self, *, migrating: bool) -> Iterator[Connection]:
        with self._begin("READ COMMITTED") as connection:
            if migrating:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            yield connection

    def now(self) -> datetime:
        with self._begin("AUTOCOMMIT") as connection:
            now: datetime = connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one()
        self._skew = now - datetime.now(UTC)
        return now

    def skew(self) -> timedelta:
        return self._skew

    def close(self) -> None:
        self._engine.dispose()


def _explain(error: exc.DBAPIError, location: Location) -> Problem | None:
    state = getattr(error.orig, "sqlstate", None)
    cause = one_line(str(error.orig).partition("\n")[0])
    if state in ("25006", "42501"):
        message = f"the ledger {location} can't be written ({cause}); nothing was changed"
        return LedgerReadOnly("ledger_read_only", message, "connect as a user who may write to it")
    if state in ("55P03", "40P01"):
        message = f"the ledger {location} stayed locked by another process; nothing was changed"
        return LedgerAway("ledger_locked", message, "run this again")
    if state == "53100":
        message = f"the disk of the ledger {location} is full; nothing was changed"
        return Problem("ledger_full", message, "free some space on the server, and run this again")
    if error.connection_invalidated:
        message = f"lost the ledger {location} ({cause}); the change may or may not be stored"
        remedy = (
            "run this again: nothing settles twice. `start`, `extend` and `resume` do act again,"
            f" so look before you repeat those: {location.command('status')}"
        )
        return LedgerAway("ledger_unreachable", message, remedy)
    if state is None and isinstance(error, exc.OperationalError | exc.ProgrammingError):
        message = f"can't connect to the ledger {location}: {cause}"
        remedy = "check that the server runs, and the user, password and database in OS_SDLC_DB"
        return LedgerAway("ledger_unreachable", message, remedy)
    return None
