"""The ledger as a PostgreSQL database that several machines share.

libpq reads the address, so whatever works for `psql` works here.

Statements go straight to the driver. Importing SQLAlchemy would double the cost of each command.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem
from os_sdlc.ledger.location import Location
from os_sdlc.system.postgres_login import key_password, note_ledger_opened, split_url
from os_sdlc.text import one_line

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Unless the address says otherwise. A server that vanishes sends no word of it, and the system's
# own limits would leave a command waiting for hours.
_PATIENCE = {
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# Set after connecting, since start-up options would displace the user's own PGOPTIONS. A machine
# that dies inside a transaction must not keep its row locks for ever.
_SETTINGS = """
    SELECT set_config(name, value, false)
    FROM (VALUES ('lock_timeout', %s), ('idle_in_transaction_session_timeout', '60s'),
                 ('TimeZone', 'UTC'), ('DateStyle', 'ISO')) AS wanted (name, value)
    JOIN pg_settings USING (name)
    WHERE source <> 'client' OR name NOT LIKE '%%timeout'
"""

MIGRATION_LOCK = 0x5D1C
_OWN_VERSION_TABLE = "os_sdlc_version"
# The schema that has one of our indexes: on the search path, or the one that `_make_room` made.
_FIND_LEDGER = """
    SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = coalesce(
        to_regclass('one_per_visit'),
        to_regclass(quote_ident('os_sdlc_' || current_schema()) || '.one_per_visit'))
"""


def parameters_of(address: str) -> dict[str, Any]:
    url = split_url(address)
    place, _, query = url.place.partition("?")
    pairs = [each.partition("=")[::2] for each in query.split("&") if each]
    # Two spellings of SQLAlchemy's: a `host=HOST:PORT` for each host, and `+` for a space.
    hosts = [unquote(value) for key, value in pairs if key == "host"]
    if hosts and all(re.fullmatch(r"[\w.-]+:\d+", each) for each in hosts):
        place = f"{','.join(hosts)}/{place.partition('/')[2]}"
        pairs = [(key, value) for key, value in pairs if key != "host"]
    query = "&".join(
        f"{key}={value.replace('+', '%20') if key == 'options' else value}" for key, value in pairs
    )
    try:
        given = conninfo_to_dict(f"postgresql://{place}{'' if '/' in place else '/'}?{query}")
    except psycopg.ProgrammingError as error:
        message = f"the ledger's URL is malformed: {str(error).strip()}"
        remedy = "write postgresql://USER:PASSWORD@HOST:PORT/NAME, with any other @ as %40"
        raise Problem("bad_ledger_address", message, remedy) from None
    encoded = {"user": url.user, "sslpassword": key_password(), **url.secrets}
    login = {name: unquote(value) for name, value in encoded.items()}
    timeout = os.environ.get("PGCONNECT_TIMEOUT", 10)
    defaults = {**_PATIENCE, "connect_timeout": timeout}
    login = {name: value for name, value in login.items() if value}
    return {**defaults, **login, **given, "client_encoding": "UTF8"}


def connect_to(parameters: dict[str, Any], lock_timeout: float) -> psycopg.Connection[Any]:
    connection = psycopg.connect(**parameters, autocommit=True)
    connection.execute(_SETTINGS, [f"{lock_timeout * 1000:.0f}"])
    return connection


@lru_cache(maxsize=256)
def _statement(sql: str) -> str:
    """With `:name` as the driver writes it."""
    return re.sub(r"(?<![:\w]):(\w+)", r"%(\1)s", sql.replace("%", "%%"))


class Postgres:
    row_lock = " FOR UPDATE"

    def __init__(self, location: Location, timeout: float) -> None:
        self._location, self._timeout = location, timeout
        self._parameters = parameters_of(location.address)
        note_ledger_opened()
        self._skew = timedelta()
        self._schema: str | None = None
        self._db: psycopg.Connection[Any] | None = None
        self.version_table = _OWN_VERSION_TABLE

    def _connect(self) -> psycopg.Connection[Any]:
        db = connect_to(self._parameters, self._timeout)
        if self._schema:
            db.execute("SELECT set_config('search_path', %s, false)", [self._schema])
        return db

    @contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[Any]]:
        """A connection that was lost is made anew here, and never inside a transaction."""
        try:
            if not self._db or self._db.closed:
                self._db = None
                self._db = self._connect()
            yield self._db
        except psycopg.Error as error:
            was_lost = bool(self._db and self._db.broken)
            raise _explain(error, self._location, was_lost) or error from None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        # A writer must see what the last holder of its row lock committed; a reader, one moment.
        isolation = "READ COMMITTED" if write else "REPEATABLE READ"
        with self._connected() as db:
            try:
                db.execute(f"BEGIN ISOLATION LEVEL {isolation}")
                yield
                db.commit()
            except BaseException:
                with suppress(psycopg.Error):
                    db.rollback()
                raise

    def _cursor(self) -> psycopg.Cursor[Any]:
        assert self._db, "a statement needs a transaction"
        return self._db.cursor()

    def execute(self, sql: str, parameters: Mapping[str, object]) -> psycopg.Cursor[Any]:
        return self._cursor().execute(_statement(sql), parameters)

    def insert(self, sql: str, parameters: Mapping[str, object]) -> int:
        return int(self._value(f"{sql} RETURNING id", **parameters))

    def execute_for_each(
        self, sql: str, rows: Sequence[Mapping[str, object]], shared: Mapping[str, object]
    ) -> None:
        self._cursor().executemany(_statement(sql), [{**shared, **row} for row in rows])

    def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        query = """
            SELECT nextval(pg_get_serial_sequence(:table, 'id'))
            FROM generate_series(1, CAST(:count AS integer))
        """
        return sorted(id for (id,) in self.execute(query, {"table": table, "count": count}))

    def revision(self) -> str | None:
        with self.transaction(write=False):
            return self._revision()

    def _revision(self) -> str | None:
        if not self._find_ledger():
            return None
        return str(self._value(f"SELECT max(version_num) FROM {self.version_table}"))

    def migrate(self, latest: str) -> None:
        from os_sdlc.ledger.upgrade import earlier_user_of_server, in_use, upgrade

        with self.sqlalchemy() as connection:
            # First, or another process's migration would look like an earlier release at work.
            self._value(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
            revision = self._revision()  # another process may have made or migrated it meanwhile
            if revision == latest:
                return
            if not revision:
                self._make_room()
            elif user := earlier_user_of_server(self._location, self.execute):
                raise in_use(self._location, user)
            upgrade(connection, self.version_table)

    def protect_file(self) -> None:
        """No file of ours holds it, but its logs are here."""
        self._location.keep_private()

    def _find_ledger(self) -> bool:
        schema = self._value(_FIND_LEDGER)
        if not schema and not self._value("SELECT current_schema()"):
            wanted = self._value("SHOW search_path")
            message = (
                f"{self._location} has no schema that you may use on its search path, {wanted}"
            )
            remedy = "make that schema with CREATE SCHEMA, or correct search_path"
            raise Problem("bad_ledger_address", message, remedy)
        if schema:
            self._use(schema)
            # A ledger of format 0001 has Alembic's usual table, where its own release looks.
            if not self._value("SELECT to_regclass(:name)", name=_OWN_VERSION_TABLE):
                self.version_table = "alembic_version"
        return bool(schema)

    def _make_room(self) -> None:
        """Where another application has one of our names, the ledger gets a schema of its own."""
        from os_sdlc.ledger.schema import metadata  # it loads SQLAlchemy

        tables = metadata.tables.values()
        names = [*metadata.tables, *(str(each.name) for table in tables for each in table.indexes)]
        taken = "SELECT count(to_regclass(name)) FROM unnest(CAST(:names AS text[])) AS name"
        if self._value(taken, names=names):
            schema = self._value("SELECT quote_ident('os_sdlc_' || current_schema())")
            if not self._value("SELECT to_regnamespace(:schema)", schema=schema):
                self._cursor().execute(f"CREATE SCHEMA {schema}")
            self._use(schema)

    def _use(self, schema: str) -> None:
        self._schema = schema
        self._value("SELECT set_config('search_path', :schema, false)", schema=schema)

    def _value(self, sql: str, /, **parameters: object) -> Any:
        return next((row[0] for row in self.execute(sql, parameters)), None)

    @contextmanager
    def sqlalchemy(self) -> Iterator[Connection]:
        """One transaction, on our own connection, which is closed afterwards."""
        from sqlalchemy import NullPool, create_engine, exc

        with self._connected() as db:
            db.autocommit = False
            engine = create_engine(
                "postgresql+psycopg://",
                creator=lambda: db,
                poolclass=NullPool,
                isolation_level="READ COMMITTED",
                hide_parameters=True,
            )
            try:
                with engine.begin() as connection:
                    yield connection
            except exc.DBAPIError as error:
                raise error.orig or error from None
            finally:
                db.close()

    def now(self) -> datetime:
        with self._connected():
            now: datetime = self._value("SELECT clock_timestamp()")
        self._skew = now - datetime.now(UTC)
        return now

    def skew(self) -> timedelta:
        return self._skew

    def close(self) -> None:
        if self._db:
            self._db.close()


def _explain(error: psycopg.Error, location: Location, was_lost: bool) -> Problem | None:
    state = error.sqlstate
    cause = one_line(str(error).partition("\n")[0])
    if state in ("25006", "42501"):
        message = f"the ledger {location} can't be written ({cause}); nothing was changed"
        return LedgerReadOnly("ledger_read_only", message, "connect as a user who may write to it")
    if state in ("55P03", "40P01"):
        message = f"the ledger {location} stayed locked by another process; nothing was changed"
        return LedgerAway("ledger_locked", message, "run this again")
    if state == "53100":
        message = f"the disk of the ledger {location} is full; nothing was changed"
        return Problem("ledger_full", message, "free some space on the server, and run this again")
    if was_lost:
        message = f"lost the ledger {location} ({cause}); the change may or may not be stored"
        remedy = (
            "run this again: nothing settles twice. `start`, `extend` and `resume` do act again,"
            f" so look before you repeat those: {location.command('status')}"
        )
        return LedgerAway("ledger_unreachable", message, remedy)
    if state is None and isinstance(error, psycopg.OperationalError | psycopg.ProgrammingError):
        message = f"can't connect to the ledger {location}: {cause}"
        remedy = "check that the server runs, and the user, password and database in OS_SDLC_DB"
        return LedgerAway("ledger_unreachable", message, remedy)
    return None
