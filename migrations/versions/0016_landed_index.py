"""An index by which the report finds what landed lately, without reading every task."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    only = sa.text("landed_at IS NOT NULL")
    op.create_index(
        "landed_implementations",
        "implementations",
        ["landed_at"],
        sqlite_where=only,
        postgresql_where=only,
    )
