"""`os-sdlc prune`."""

from os_sdlc.api.client import Client
from os_sdlc.api.replies import Pruning
from os_sdlc.cli.declaring import command, flag, option
from os_sdlc.cli.output import report
from os_sdlc.views.wording import counted


@command(
    option("--older-than", "PERIOD", "For the logs of finished tasks.", default="30d"),
    flag("--dry-run", "Say what would go, and remove nothing."),
    examples=("prune --dry-run", "prune --older-than 7d"),
)
def prune(client: Client, older_than: str, dry_run: bool, as_json: bool) -> None:
    """Remove the worktrees and branches of landed tasks, and old logs."""
    reply = client.prune(older_than=older_than, dry_run=dry_run)
    verb = "would remove" if dry_run else "removed"
    lines = [_in_words(each, verb) for each in reply["implementations"]]
    report(as_json, reply, "\n".join(lines) or "There is nothing to prune.")


def _in_words(pruning: Pruning, verb: str) -> str:
    branch = pruning["branch"] and f"the branch {pruning['branch']}"
    logs = counted(len(pruning["logs"]), "log") if pruning["logs"] else None
    gone = ", ".join(filter(None, (pruning["worktree"], branch, logs)))
    parts = (gone and f"{verb} {gone}", pruning["kept"] and f"kept its work: {pruning['kept']}")
    return f"Implementation {pruning['implementation_id']}: {'; '.join(filter(None, parts))}"
