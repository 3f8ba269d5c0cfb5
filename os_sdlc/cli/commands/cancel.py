"""`os-sdlc cancel`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import report


@command(parameters.IMPLEMENTATION, examples=("cancel 3",))
def cancel(client: Client, implementation_id: int, as_json: bool) -> None:
    """Stop an implementation. Its files stay as they are."""
    reply = client.cancel(implementation_id)
    unchanged = "" if reply["changed"] else "This changed nothing: it had finished already.\n"
    report(as_json, reply, unchanged + reply["instruction"])
