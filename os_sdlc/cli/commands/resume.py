"""`os-sdlc resume`."""

from collections.abc import Sequence
from typing import Any

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import command, flag, option
from os_sdlc.cli.output import report


@command(
    parameters.implementations("IMPL..."),
    option(
        "--at",
        "NODE",
        "Enter this node. It can reopen a task that is complete and has not landed.",
        completes="nodes",
    ),
    option("--note", "TEXT", "For the next agent's brief.", default=""),
    option(
        "--accept", "ID", "Route on this failed dispatch's late handoff.", convert=parameters.an_id
    ),
    flag("--no-wait", "Stop waiting for its predecessors."),
    option("--map", "M", "Freeze this map afresh, and keep the handoffs.", completes="maps"),
    parameters.SET,
    option("--dir", "D", "Move the work there, on this machine.", completes="files"),
    examples=(
        "resume 3 4",
        "resume 3 --at implement --note 'Use the csv module.'",
        "resume 3 --accept 7",
    ),
)
def resume(
    client: Client, ids: Sequence[int], vars: Sequence[tuple[str, str]], as_json: bool, **flags: Any
) -> None:
    """Go on after a failure: by default, at the node that failed."""
    reply = client.resume(*ids, vars=dict(vars), **flags)
    resumed = reply["implementations"]
    news = "\n".join(map(wording.where_it_stands, resumed))
    report(as_json, reply, news + wording.how_to_go_on(client, *resumed))
