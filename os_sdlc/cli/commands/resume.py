"""`os-sdlc resume`."""

from collections.abc import Sequence

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import command, option
from os_sdlc.cli.output import report


@command(
    parameters.implementations("IMPL..."),
    option("--at", "NODE", "Enter this node.", completes="nodes"),
    option(
        "--accept", "ID", "Route on this failed dispatch's late handoff.", convert=parameters.an_id
    ),
    option("--dir", "D", "Move the work there, on this machine.", completes="files"),
    examples=("resume 3 4", "resume 3 --at plan", "resume 3 --accept 7"),
)
def resume(
    client: Client,
    ids: Sequence[int],
    at: str | None,
    accept: int | None,
    dir: str | None,
    as_json: bool,
) -> None:
    """Go on after a failure: by default, at the node that failed."""
    reply = client.resume(*ids, at=at, accept=accept, dir=dir)
    resumed = reply["implementations"]
    news = "\n".join(map(wording.where_it_stands, resumed))
    report(as_json, reply, news + wording.how_to_go_on(client, *resumed))
