"""`os-sdlc unpause`."""

from collections.abc import Sequence

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import report


@command(parameters.implementations(), examples=("unpause 3", "unpause"))
def unpause(client: Client, ids: Sequence[int], as_json: bool) -> None:
    """Let work be handed out again.

    With no IMPL, it lifts every pause.
    """
    reply = client.unpause(*ids)
    tasks = reply["implementations"]
    if reply["ledger_paused"]:
        lift = client.context.command("unpause")
        news = f"Nothing is handed out yet: the whole ledger is paused. To lift that: {lift}"
    elif tasks:
        news = "\n".join(map(wording.where_it_stands, tasks)) + wording.how_to_go_on(client, *tasks)
    else:
        news = "Every pause is lifted." if reply["changed"] else "Nothing was paused."
    report(as_json, reply, news)
