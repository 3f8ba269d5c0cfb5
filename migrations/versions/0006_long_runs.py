"""Causes, host sessions, waits for a limit, stalls, pauses, sleep and notifications."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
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
    _for_sleep_and_stalls()
    _for_notifications()


def _for_sleep_and_stalls() -> None:
    op.create_table(
        "clocks",
        sa.Column("machine", sa.Text(), primary_key=True),
        sa.Column("boot", sa.Text(), primary_key=True),
        sa.Column("lead_seconds", sa.Double(), nullable=False),
        sa.Column("read_at", TIME, nullable=False),
        sa.Column("woke_at", TIME),
        sa.Column("slept_seconds", sa.Double(), nullable=False),
    )
    with _changing("gates") as table:
        _add(table, "command", sa.Column("agent_dispatch_id", sa.BigInteger()))
    _index("ended_gates", "gates", "ended_at", "ended_at IS NOT NULL")
    _index(
        "idling_dispatches", "dispatches", "id", "state = 'pending' AND idle_seconds IS NOT NULL"
    )


def _for_notifications() -> None:
    op.create_table(
        "listener",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("seen_at", TIME, nullable=False),
    )
    op.create_table(
        "notifications",
        sa.Column("id", ID, primary_key=True),
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), nullable=False),
        sa.Column("dispatch_id", ID, sa.ForeignKey("dispatches.id")),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("detail", sa.Text()),
        sqlite_autoincrement=True,
    )


def _index(name: str, table: str, column: str, where: str) -> None:
    op.create_index(
        name, table, [column], sqlite_where=sa.text(where), postgresql_where=sa.text(where)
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
