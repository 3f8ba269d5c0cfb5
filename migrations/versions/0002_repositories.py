"""An implementation records its repository and its worktree, and where its ledger was."""

import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"

IN_A_REPOSITORY = "/.os-sdlc/worktrees/"
NEW_COLUMNS = ("repository", "worktree", "ledger_owner")


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        # Rebuilt, so that the task stays last: SQLite reads through it to reach any later column.
        rebuilding = op.batch_alter_table(
            "implementations", recreate="always", table_kwargs={"sqlite_autoincrement": True}
        )
        with rebuilding as table:
            for name in NEW_COLUMNS:
                table.add_column(sa.Column(name, sa.Text()), insert_before="task")
    else:
        for name in NEW_COLUMNS:
            op.add_column("implementations", sa.Column(name, sa.Text()))
    op.execute("UPDATE implementations SET worktree = directory WHERE branch IS NOT NULL")
    _infer_from_paths(context.config.attributes["ledger_owner"])


def _infer_from_paths(owner: str | None) -> None:
    """The ledger may have moved already. Its worktrees' and logs' paths tell where it was."""
    execute = op.get_bind().execute
    for id, worktree in execute(sa.text("SELECT id, worktree FROM implementations")).all():
        if repository := (worktree or "").rpartition(IN_A_REPOSITORY)[0]:
            update = "UPDATE implementations SET repository = :repository WHERE id = :id"
            execute(sa.text(update), {"repository": repository, "id": id})
    if not owner:
        return
    paths = execute(
        sa.text("""
            SELECT worktree FROM implementations UNION SELECT log_folder FROM gates
            UNION SELECT log_path FROM dispatches
        """)
    )
    earlier = {(path or "").rpartition("/.os-sdlc/")[0] for (path,) in paths}
    for folder in sorted({owner, *earlier} - {""}, key=len):
        update = """
            UPDATE implementations SET ledger_owner = :folder
            WHERE substr(directory || '/', 1, length(:folder) + 1) = :folder || '/'
        """
        execute(sa.text(update), {"folder": folder})
