"""The finished implementations that a person has yet to deal with."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "unheeded",
        sa.Column(
            "implementation_id",
            ID,
            sa.ForeignKey("implementations.id"),
            primary_key=True,
            autoincrement=False,
        ),
    )
    op.execute(
        """
        INSERT INTO unheeded
        SELECT id FROM implementations AS task
        WHERE parent_id IS NULL AND (
            (state = 'failed' AND NOT EXISTS (
                SELECT 1 FROM dispatches
                WHERE implementation_id = task.id AND visit = task.visit AND settled_by = 'person'))
            OR (state = 'complete' AND worktree IS NOT NULL AND landed_at IS NULL AND NOT EXISTS (
                SELECT 1 FROM events WHERE implementation_id = task.id AND kind = 'released')))
        """
    )
