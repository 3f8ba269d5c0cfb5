"""The latest `land` or `revert` of each task, and what stopped it."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "landing_attempts",
        sa.Column(
            "implementation_id",
            ID,
            sa.ForeignKey("implementations.id"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("visit", sa.Integer(), nullable=False),
        sa.Column("gate_id", ID, sa.ForeignKey("gates.id")),
        sa.Column("is_revert", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("is_mendable", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("cause", sa.Text()),
        sa.Column("obstacle", sa.Text()),
        sa.Column("remedy", sa.Text()),
        sa.Column("detail", sa.Text()),
        sa.Column("content", sa.Text()),
    )
    op.execute(
        """
        INSERT INTO landing_attempts (implementation_id, visit, detail)
        SELECT task.id, task.visit, events.detail
        FROM implementations AS task JOIN events ON events.id = (
            SELECT max(id) FROM events WHERE implementation_id = task.id AND kind = 'not_landed')
        WHERE task.state = 'complete' AND task.landed_at IS NULL AND events.time >= task.finished_at
        """
    )
