"""`os-sdlc logs`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import report


@command(parameters.IMPLEMENTATION, examples=("logs 3",))
def logs(client: Client, implementation_id: int, as_json: bool) -> None:
    """Read what a task's agents and checks say and do."""
    report(as_json, client.logs(implementation_id), "")
