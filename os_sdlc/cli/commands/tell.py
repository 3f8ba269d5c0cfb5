"""`os-sdlc tell`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import argument, command
from os_sdlc.cli.output import report


@command(
    parameters.IMPLEMENTATION,
    argument("TEXT", "text"),
    examples=("tell 3 'Use the csv module, not pandas.'",),
)
def tell(client: Client, implementation_id: int, text: str, as_json: bool) -> None:
    """Give a note to a task's agents, while they work."""
    report(as_json, client.tell(implementation_id, text), "")
