"""The landing queue, the results of clean checks, concerns and reverts."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)
CAUSES = "cause IN ('usage_limit', 'logged_out', 'api_error', 'budget', 'interrupted', 'base_red')"


def upgrade() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    with _changing("implementations", on_sqlite) as table:
        # The task's text stays last on SQLite, which reads through it to reach any later column.
        for column in (sa.Column("landed_tip", sa.Text()), sa.Column("reverted_at", TIME)):
            table.add_column(column, insert_before="task" if on_sqlite else None)
    with _changing("dispatches", on_sqlite) as table:
        table.drop_constraint("known_cause", type_="check")
        table.create_check_constraint("known_cause", CAUSES)
    op.create_table(
        "landing_queue",
        sa.Column("id", ID, primary_key=True),
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), nullable=False),
        sa.Column("gate_id", ID, sa.ForeignKey("gates.id"), nullable=False),
        sa.Column("git_folder", sa.Text(), nullable=False),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("goes_alone", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("new_commit", sa.Text()),
        sa.Column("queued_at", TIME, nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("result", sa.Text()),
        sa.CheckConstraint(
            "stage IN ('waiting', 'checking', 'ended', 'resolving')", name="known_stage"
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "passes",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("passed_at", TIME, nullable=False),
        sa.Column("log_path", sa.Text(), nullable=False),
    )
    op.create_table(
        "red_bases",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("git_folder", sa.Text(), nullable=False),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("base_commit", sa.Text(), nullable=False),
        sa.Column("found_at", TIME, nullable=False),
        sa.Column("log_path", sa.Text(), nullable=False),
        sa.Column("gist", sa.Text(), nullable=False),
    )
    op.create_table(
        "concerns",
        sa.Column("id", ID, primary_key=True),
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("log_path", sa.Text()),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("paths", sa.Text(), nullable=False),
    )
    op.create_index("concerns_of_task", "concerns", ["implementation_id"])


def _changing(table: str, on_sqlite: bool) -> Any:
    return op.batch_alter_table(
        table,
        recreate="always" if on_sqlite else "never",
        table_kwargs={"sqlite_autoincrement": True},
    )
