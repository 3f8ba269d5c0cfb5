"""The one line of a command's handoff that views quote."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ROWS_AT_ONCE = 1000


def upgrade() -> None:
    op.add_column("dispatches", sa.Column("gist", sa.Text))
    connection, last_id = op.get_bind(), 0
    reports = sa.text(
        f"""
        SELECT id, content FROM dispatches
        WHERE worker = 'command' AND content IS NOT NULL AND id > :after
        ORDER BY id LIMIT {ROWS_AT_ONCE}
        """
    )
    update = sa.text("UPDATE dispatches SET gist = :gist WHERE id = :id")
    while rows := connection.execute(reports, {"after": last_id}).all():
        connection.execute(update, [{"id": id, "gist": gist_of(report)} for id, report in rows])
        last_id = rows[-1][0]


def gist_of(report: str) -> str:
    """The last line that the command printed; if none ran, the remedy in the report."""
    output, _, last = report.rpartition("\n")
    if last.startswith(("[Exit ", "[Stopped")):
        return output.rstrip().rpartition("\n")[2]
    return next((line for line in report.splitlines() if line.startswith("fix: ")), "")
