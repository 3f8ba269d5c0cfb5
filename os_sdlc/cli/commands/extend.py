"""`os-sdlc extend`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import argument, command
from os_sdlc.cli.output import report


@command(
    parameters.dispatch("dispatches"),
    argument("MINUTES", "minutes", convert=parameters.number),
    examples=("extend 7 30",),
)
def extend(client: Client, dispatch_id: int, minutes: float, as_json: bool) -> None:
    """Move a running dispatch's deadline later by MINUTES."""
    reply = client.extend(dispatch_id, minutes)
    report(as_json, reply, f"Dispatch {dispatch_id} now has until {reply['deadline_at']}.")
