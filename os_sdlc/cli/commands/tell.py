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
    told = client.tell(implementation_id, text)
    lines = [f"The note will be in every later brief of implementation {implementation_id}."]
    lines += [
        f"The agent of dispatch {id} gets it when a tool call of its own next ends."
        for id in told["running"]
    ]
    report(as_json, told, "\n".join(filter(None, [*lines, told["advice"]])))
