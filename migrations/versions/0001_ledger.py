"""The ledger: maps, implementations, dispatches, events, bindings and gates."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(
        name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where)
    )


def upgrade() -> None:
    op.create_table(
        "maps",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "implementations",
        sa.Column("id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("map_name", sa.Text(), nullable=False),
        sa.Column("map_digest", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("visit", sa.Integer(), nullable=False),
        sa.Column("visit_counts", sa.Text(), nullable=False),
        sa.Column("directory", sa.Text(), nullable=False),
        sa.Column("branch", sa.Text()),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("finished_at", TIME),
        sa.Column("task", sa.Text(), nullable=False),
        sa.CheckConstraint(
            "(state = 'active') = (finished_at IS NULL)", name="finished_has_a_time"
        ),
        sa.CheckConstraint(
            "state IN ('active', 'complete', 'failed', 'cancelled')", name="known_state"
        ),
        sa.ForeignKeyConstraint(
            ["map_digest"],
            ["maps.digest"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    _partial_index("active_implementations", "implementations", ["id"], "state = 'active'")
    _partial_index(
        "finished_implementations",
        "implementations",
        ["finished_at", "id"],
        "finished_at IS NOT NULL",
    )
    op.create_table(
        "dispatches",
        sa.Column("id", ID, nullable=False),
        sa.Column("implementation_id", ID, nullable=False),
        sa.Column("visit", sa.Integer(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("accepted_late", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("activity", sa.Text()),
        sa.Column("verdict", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("detail", sa.Text()),
        sa.Column("allowed_seconds", sa.Double()),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("deadline_at", TIME),
        sa.Column("reserved_until", TIME),
        sa.Column("started_at", TIME),
        sa.Column("claimed_by", sa.Text()),
        sa.Column("lock_path", sa.Text()),
        sa.Column("log_path", sa.Text()),
        sa.Column("settled_at", TIME),
        sa.Column("settled_by", sa.Text()),
        sa.Column("tested_commit", sa.Text()),
        sa.Column("tested_dirty", sa.Boolean()),
        sa.Column("cost_usd", sa.Double()),
        sa.Column("input_tokens", sa.BigInteger()),
        sa.Column("output_tokens", sa.BigInteger()),
        sa.Column("late_verdict", sa.Text()),
        sa.Column("content", sa.Text()),
        sa.Column("late_content", sa.Text()),
        sa.CheckConstraint("(state = 'failed') = (reason IS NOT NULL)", name="failed_has_a_reason"),
        sa.CheckConstraint("(state = 'failed') = (verdict = 'error')", name="failed_means_error"),
        sa.CheckConstraint(
            "(state = 'pending') = (activity IS NOT NULL)", name="pending_has_activity"
        ),
        sa.CheckConstraint("(state = 'pending') = (settled_at IS NULL)", name="settled_has_a_time"),
        sa.CheckConstraint("(state = 'pending') = (verdict IS NULL)", name="settled_has_a_verdict"),
        sa.CheckConstraint(
            "activity IN ('not_started', 'queued', 'working', 'needs_response')",
            name="known_activity",
        ),
        sa.CheckConstraint("kind IN ('agent', 'run', 'ask', 'parallel')", name="known_kind"),
        sa.CheckConstraint(
            "reason IN ('stopped_without_settlement', 'deadline_exceeded', 'agent_error', "
            "'command_error', 'max_visits_exceeded', 'cancelled')",
            name="known_reason",
        ),
        sa.CheckConstraint(
            "settled_by IN ('agent', 'hook', 'reaper', 'reconciler', 'runner', 'person')",
            name="known_settled_by",
        ),
        sa.CheckConstraint("state IN ('pending', 'complete', 'failed')", name="known_state"),
        sa.ForeignKeyConstraint(
            ["implementation_id"],
            ["implementations.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("dispatch_history", "dispatches", ["implementation_id", "id"])
    _partial_index(
        "failed_dispatches", "dispatches", ["implementation_id", "id"], "state = 'failed'"
    )
    op.create_index(
        "one_per_visit",
        "dispatches",
        ["implementation_id", "visit", "node", "accepted_late"],
        unique=True,
    )
    _partial_index("pending_dispatches", "dispatches", ["deadline_at"], "state = 'pending'")
    _partial_index("settled_dispatches", "dispatches", ["settled_at"], "settled_at IS NOT NULL")
    _partial_index(
        "supervised_dispatches", "dispatches", ["id"], "state = 'pending' AND lock_path IS NOT NULL"
    )
    op.create_table(
        "bindings",
        sa.Column("dispatch_id", ID, autoincrement=False, nullable=False),
        sa.Column("watched", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("host", sa.Text()),
        sa.Column("host_home", sa.Text()),
        sa.Column("session_id", sa.Text()),
        sa.Column("agent_id", sa.Text()),
        sa.Column("launch_id", sa.Text()),
        sa.Column("foreground", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("transcript", sa.Text()),
        sa.Column("misses", sa.Integer(), nullable=False),
        sa.Column("search_at", TIME),
        sa.Column("look", sa.Text()),
        sa.Column("looked_at", TIME),
        sa.Column("asked_at", TIME),
        sa.Column("doubted", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("reminded", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("refused", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("relayed", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dispatch_id"],
            ["dispatches.id"],
        ),
        sa.PrimaryKeyConstraint("dispatch_id"),
    )
    op.create_index("bindings_by_agent", "bindings", ["agent_id", "dispatch_id"])
    _partial_index("unrelayed_bindings", "bindings", ["session_id"], "NOT relayed")
    _partial_index("watched_bindings", "bindings", ["dispatch_id"], "watched")
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("implementation_id", ID, nullable=False),
        sa.Column("dispatch_id", ID),
        sa.Column("time", TIME, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("content", sa.Text()),
        sa.CheckConstraint(
            "source IN ('agent', 'hook', 'reaper', 'reconciler', 'runner', 'person')",
            name="known_source",
        ),
        sa.ForeignKeyConstraint(
            ["dispatch_id"],
            ["dispatches.id"],
        ),
        sa.ForeignKeyConstraint(
            ["implementation_id"],
            ["implementations.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("event_history", "events", ["implementation_id", "id"])
    op.create_table(
        "gates",
        sa.Column("id", ID, nullable=False),
        sa.Column("dispatch_id", ID),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("checkout", sa.Text(), nullable=False),
        sa.Column("lock_path", sa.Text(), nullable=False),
        sa.Column("log_folder", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Text()),
        sa.Column("task_id", sa.Text()),
        sa.Column("refusals", sa.Integer(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("started_at", TIME),
        sa.Column("ended_at", TIME),
        sa.Column("exit_status", sa.Integer()),
        sa.Column("command", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dispatch_id"],
            ["dispatches.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    _partial_index("gates_by_task", "gates", ["task_id"], "task_id IS NOT NULL")
    _partial_index("open_gates", "gates", ["id"], "ended_at IS NULL")
