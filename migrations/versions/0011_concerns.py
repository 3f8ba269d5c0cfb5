"""Holds and approvals, trials of the check, and what read-only steps edited."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
CAUSES = (
    "cause IN ('usage_limit', 'logged_out', 'api_error', 'budget', 'interrupted', 'base_red', "
    "'held')"
)


def upgrade() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table(
        "dispatches",
        recreate="always" if on_sqlite else "never",
        table_kwargs={"sqlite_autoincrement": True},
    ) as table:
        table.drop_constraint("known_cause", type_="check")
        table.create_check_constraint("known_cause", CAUSES)
    op.add_column("concerns", sa.Column("fingerprint", sa.Text()))
    op.execute("UPDATE concerns SET fingerprint = log_path")
    for flag in ("holds", "approved"):
        op.add_column(
            "concerns", sa.Column(flag, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column("concerns", sa.Column("tree", sa.Text()))
    op.create_table(
        "trials",
        sa.Column("id", ID, primary_key=True),
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), nullable=False),
        sa.Column("change_digest", sa.Text(), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
        sa.Column("blames", sa.Text()),
        sa.Column("log_path", sa.Text()),
        sa.Column("failing_lines", sa.Text(), nullable=False),
    )
    op.create_index("trials_of_task", "trials", ["implementation_id"])
    op.create_table(
        "read_only_steps",
        sa.Column(
            "dispatch_id", ID, sa.ForeignKey("dispatches.id"), primary_key=True, autoincrement=False
        ),
        sa.Column("implementation_id", ID, sa.ForeignKey("implementations.id"), nullable=False),
        sa.Column("is_review", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("files_before", sa.Text()),
        sa.Column("edited", sa.Text(), nullable=False),
    )
    op.create_index("read_only_steps_of_task", "read_only_steps", ["implementation_id"])
