"""The model that a dispatch ran on, and the held host in whose place it ran."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("dispatches", sa.Column("model", sa.Text()))
    op.add_column("dispatches", sa.Column("fallback_for", sa.Text()))
