"""`os-sdlc schema`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import say


@command(examples=("schema > .os-sdlc/maps/map.schema.json",), ledger=False)
def schema(client: Client, as_json: bool) -> None:
    """Print the JSON Schema of maps, for an editor."""
    from os_sdlc.api.maps import schema

    say(schema())
