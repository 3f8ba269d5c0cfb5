"""The model that a dispatch's agent ran on."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("dispatches", sa.Column("model", sa.Text()))
