"""`os-sdlc pause`."""

from collections.abc import Sequence

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import report
from os_sdlc.model.phrases import ids_in_words


@command(parameters.implementations(), examples=("pause 3", "pause"))
def pause(client: Client, ids: Sequence[int], as_json: bool) -> None:
    """Hand out no more work. What is running goes on.

    With no IMPL, it holds the whole ledger, new tasks too.
    """
    reply = client.pause(*ids)
    tasks = reply["implementations"]
    lines = [
        f"Implementation {each['implementation_id']} is paused."
        if each["paused"]
        else wording.where_it_stands(each)
        for each in tasks
    ] or ["The whole ledger is paused, new tasks too."]
    if running := reply["running"]:
        lines.append(f"What is handed out goes on: dispatch {ids_in_words(running)}.")
    paused = [each["implementation_id"] for each in tasks if each["paused"]]
    if paused or not ids:
        lines.append(f"To go on: {client.context.command('unpause', *paused)}")
    report(as_json, reply, "\n".join(lines))
