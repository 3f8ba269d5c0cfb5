"""An implementation records the checkout that its directory is in."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa
from alembic import context, op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    if op.get_bind().dialect.name != "sqlite":
        op.add_column("implementations", sa.Column("checkout", sa.Text()))
        return
    # Rebuilt, so that the task stays last: SQLite reads through it to reach any later column.
    rebuilding = op.batch_alter_table(
        "implementations", recreate="always", table_kwargs={"sqlite_autoincrement": True}
    )
    with rebuilding as table:
        table.add_column(sa.Column("checkout", sa.Text()), insert_before="ledger_owner")
    if context.config.attributes["ledger_owner"]:
        _recognise_a_copy()


def _recognise_a_copy() -> None:
    """A ledger that was copied with only queued tasks has no path that tells. Its original does."""
    execute = op.get_bind().execute
    unplaced = "SELECT id, directory, created_at FROM implementations WHERE ledger_owner IS NULL"
    for id, directory, created_at in execute(sa.text(unplaced)).all():
        for folder in (Path(directory), *Path(directory).parents):
            if _holds(folder / ".os-sdlc/ledger.db", id, created_at):
                update = "UPDATE implementations SET ledger_owner = :folder WHERE id = :id"
                execute(sa.text(update), {"folder": str(folder), "id": id})
                break


def _holds(ledger: Path, id: int, created_at: str) -> bool:
    query = "SELECT id FROM implementations WHERE id = ? AND created_at = ?"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{ledger.as_uri()}?mode=ro", uri=True)) as db,
    ):
        return bool(db.execute(query, (id, created_at)).fetchall())
    return False
