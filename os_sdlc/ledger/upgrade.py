"""Running the migrations, the only thing that creates or changes the schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

MIGRATIONS = Path(__file__).parent.parent / "migrations"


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
