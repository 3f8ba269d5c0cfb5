"""`os-sdlc implementation-status`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import print_json


@command(parameters.IMPLEMENTATION, examples=("implementation-status 3",))
def implementation_status(client: Client, implementation_id: int, as_json: bool) -> None:
    """Show one implementation in full, as a timeline."""
    history = client.implementation_status(implementation_id)
    if as_json:
        print_json(history)
        return
    from os_sdlc.cli.screens import terminal, timeline

    terminal.show(timeline.timeline_lines(history, terminal.width(), client.context))
