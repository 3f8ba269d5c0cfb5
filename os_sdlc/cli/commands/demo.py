"""`os-sdlc demo`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import print_json, say, warn


@command(examples=("demo",), ledger=False)
def demo(client: Client, as_json: bool) -> None:
    """Watch scripted agents take a backlog to a green main. Needs no model and no account."""
    from os_sdlc.demo.story import tell

    board = tell(warn if as_json else say)
    if as_json:
        print_json(board)
