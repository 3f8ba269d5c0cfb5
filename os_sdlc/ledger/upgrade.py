"""Running the migrations, the only thing that creates or changes the schema."""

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
    command.upgrade(config, "head")
