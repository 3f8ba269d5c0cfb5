"""The work that agents noticed, and left."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "follow_ups",
        sa.Column("id", ID, primary_key=True),
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), nullable=False),
        sa.Column("dispatch_id", ID, sa.ForeignKey("dispatches.id"), nullable=False),
        sa.Column("noticed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("one_follow_up_per_key", "follow_ups", ["key"], unique=True)
