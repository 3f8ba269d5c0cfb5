"""Keys, priorities and dependencies, and where an implementation starts and lands."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    texts = ("key", "key_scope", "base", "start_ref", "start_commit", "landed_commit")
    columns: list[sa.Column[Any]] = [
        *(sa.Column(name, sa.Text()) for name in texts),
        sa.Column("priority", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("landed_at", sa.DateTime(timezone=True)),
    ]
    if op.get_bind().dialect.name == "sqlite":
        # Rebuilt, so that the task stays last: SQLite reads through it to reach any later column.
        rebuilding = op.batch_alter_table(
            "implementations", recreate="always", table_kwargs={"sqlite_autoincrement": True}
        )
        with rebuilding as table:
            for column in columns:
                table.add_column(column, insert_before="task")
    else:
        for column in columns:
            op.add_column("implementations", column)
    op.create_index("one_per_key", "implementations", ["key", "key_scope"], unique=True)
    op.create_table(
        "dependencies",
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), primary_key=True),
        sa.Column("predecessor_id", ID, sa.ForeignKey("implementations.id"), primary_key=True),
    )
    op.create_index("dependents", "dependencies", ["predecessor_id"])
