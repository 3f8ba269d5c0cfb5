"""Causes, host sessions, waits for a limit, stalls and pauses."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TIME = sa.DateTime(timezone=True)
REASONS = (
    "reason IN ('stopped_without_settlement', 'deadline_exceeded', 'agent_error', "
    "'command_error', 'max_visits_exceeded', 'cancelled', 'stalled')"
)
CAUSES = "cause IN ('usage_limit', 'logged_out', 'api_error', 'budget', 'interrupted')"


def upgrade() -> None:
    with _changing("implementations") as table:
        _add(table, "task", sa.Column("paused_at", TIME))
    with _changing("dispatches") as table:
        _add(
            table,
            "content",
            sa.Column("cause", sa.Text()),
            sa.Column("resumes_at", TIME),
            sa.Column("host", sa.Text()),
            sa.Column("session_id", sa.Text()),
            sa.Column("idle_seconds", sa.Double()),
            sa.Column("active_at", TIME),
            sa.Column("last_note_id", sa.BigInteger()),
        )
        table.drop_constraint("known_reason", type_="check")
        table.create_check_constraint("known_reason", REASONS)
        table.create_check_constraint("known_cause", CAUSES)
    op.execute("""
        UPDATE dispatches SET host = bindings.host, session_id = bindings.session_id
        FROM bindings WHERE bindings.dispatch_id = dispatches.id
    """)
    op.create_table(
        "ledger_pause",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("paused_at", TIME, nullable=False),
    )


def _on_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def _changing(table: str) -> Any:
    return op.batch_alter_table(
        table,
        recreate="always" if _on_sqlite() else "never",
        table_kwargs={"sqlite_autoincrement": True},
    )


def _add(table: Any, long_text: str, *columns: sa.Column[Any]) -> None:
    """Long texts stay last on SQLite, which reads through them to reach any later column."""
    for column in columns:
        table.add_column(column, insert_before=long_text if _on_sqlite() else None)
