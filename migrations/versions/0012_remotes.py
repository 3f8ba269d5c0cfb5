"""Bases that are on a remote, and pull requests."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("implementations", sa.Column("remote", sa.Text()))
    op.add_column("implementations", sa.Column("pull_request", sa.Text()))
    op.create_table(
        "pull_requests",
        sa.Column(
            "implementation_id",
            ID,
            sa.ForeignKey("implementations.id"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger()),
        sa.Column("state", sa.Text()),
        sa.Column("pushed", sa.Text()),
        sa.Column("pushed_by", sa.BigInteger(), nullable=False),
        sa.Column("answered", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "feedback",
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), primary_key=True),
        sa.Column("remark_id", sa.Text(), primary_key=True),
        sa.Column("dispatch_id", ID, sa.ForeignKey("dispatches.id"), nullable=False),
    )
