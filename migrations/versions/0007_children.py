"""An implementation can be the child of another."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table(
        "implementations",
        recreate="always" if on_sqlite else "never",
        table_kwargs={"sqlite_autoincrement": True},
    ) as table:
        # The task stays last: SQLite reads through it to reach any later column.
        for name in ("parent_id", "parent_dispatch_id"):
            table.add_column(sa.Column(name, ID), insert_before="task" if on_sqlite else None)
    _index("children", "implementations", "parent_id", "parent_id IS NOT NULL")
    _index("awaiting_children", "dispatches", "id", "state = 'pending' AND worker = 'children'")


def _index(name: str, table: str, column: str, where: str) -> None:
    only = sa.text(where)
    op.create_index(name, table, [column], sqlite_where=only, postgresql_where=only)
