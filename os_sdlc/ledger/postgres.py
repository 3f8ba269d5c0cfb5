"""The ledger as a PostgreSQL database that several machines share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, CursorResult, create_engine, exc, text

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem, missing_extra
from os_sdlc.ledger.location import Location
from os_sdlc.text import one_line

_MIGRATION_LOCK = 0x5D1C
_OWN_VERSION_TABLE = "os_sdlc_version"
# The schema that has one of our indexes: on the search path, or the one that `_make_room` made.
_FIND_LEDGER = """
    SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = coalesce(
        to_regclass('one_per_visit'),
        to_regclass(quote_ident('os_sdlc_' || current_schema()) || '.one_per_visit'))
"""
_statement = lru_cache(maxsize=256)(text)


class Postgres:
    row_lock = " FOR UPDATE"

    def __init__(self, location: Location, timeout: float) -> None:
        try:
            from os_sdlc.ledger.libpq import connect_to, parameters_of
        except ImportError:
            raise missing_extra("postgres", "a PostgreSQL ledger") from None
        self._location = location
        self._skew = timedelta()
        self._schema: str | None = None
        self._connection: Connection
        self.version_table = _OWN_VERSION_TABLE
        parameters = parameters_of(location.address)

        def connect() -> Any:
            connection = connect_to(parameters, timeout)
            if self._schema:
                connection.execute("SELECT set_config('search_path', %s, false)", [self._schema])
            connection.autocommit = False
            return connection

        self._engine = create_engine(
            "postgresql+psycopg://", creator=connect, pool_size=1, hide_parameters=True
        )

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

    def execute_for_each(
        self, sql: str, rows: Sequence[Mapping[str, object]], shared: Mapping[str, object]
    ) -> None:
        self._connection.execute(_statement(sql), [{**shared, **row} for row in rows])

    def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        query = """
            SELECT nextval(pg_get_serial_sequence(:table, 'id'))
            FROM generate_series(1, CAST(:count AS integer))
        """
        return sorted(self.execute(query, {"table": table, "count": count}).scalars())

    def revision(self) -> str | None:
        with self.transaction(write=False):
            if not self._find_ledger():
                return None
            return str(self._value(f"SELECT max(version_num) FROM {self.version_table}"))

    def migrate(self) -> None:
        from os_sdlc.ledger.upgrade import upgrade

        with self.transaction(write=True):
            self._value(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            if not self._find_ledger():  # another process may have made it meanwhile
                self._make_room()
            upgrade(self._connection, self.version_table)

    def make_safe(self) -> None:
        """No file of ours holds it."""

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
        from os_sdlc.ledger.schema import metadata

        tables = metadata.tables.values()
        names = [*metadata.tables, *(str(each.name) for table in tables for each in table.indexes)]
        taken = "SELECT count(to_regclass(name)) FROM unnest(CAST(:names AS text[])) AS name"
        if self._value(taken, names=names):
            schema = self._value("SELECT quote_ident('os_sdlc_' || current_schema())")
            if not self._value("SELECT to_regnamespace(:schema)", schema=schema):
                self._connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
            self._use(schema)

    def _use(self, schema: str) -> None:
        self._schema = schema
        self._value("SELECT set_config('search_path', :schema, false)", schema=schema)

    def _value(self, sql: str, **parameters: object) -> Any:
        return self.execute(sql, parameters).scalar()

    def sqlalchemy(self) -> AbstractContextManager[Connection]:
        return self._begin("READ COMMITTED")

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
