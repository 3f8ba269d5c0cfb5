"""`os-sdlc brief`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, flag
from os_sdlc.cli.output import report


@command(
    parameters.dispatch("agent dispatches"),
    flag("--full", "Cut nothing, however long it gets."),
    examples=("brief 7",),
)
def brief(client: Client, dispatch_id: int, full: bool, as_json: bool) -> None:
    """Print a dispatch's brief, and claim nothing."""
    reply = client.brief(dispatch_id, full=full)
    report(as_json, reply, reply["brief"])
