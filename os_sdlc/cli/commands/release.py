"""`os-sdlc release`."""

from collections.abc import Sequence

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, flag
from os_sdlc.cli.output import report


@command(
    parameters.implementations("IMPL..."),
    flag("--force", "Discard unsaved work too, and list it."),
    examples=("release 3 4",),
)
def release(client: Client, ids: Sequence[int], force: bool, as_json: bool) -> None:
    """Remove finished implementations' worktrees: all of them, or none. The branches stay."""
    reply, lines = client.release(*ids, force=force), []
    for each in reply["implementations"]:
        branch = f"The branch {each['branch']}" if each["branch"] else "Its branch"
        nothing = f"Implementation {each['implementation_id']} has no worktree to remove."
        lines.append(
            f"Removed {each['worktree']}. {branch} stays." if each["released"] else nothing
        )
        lines += [f"  discarded: {what}" for what in each["discarded"]]
    report(as_json, reply, "\n".join(lines))
