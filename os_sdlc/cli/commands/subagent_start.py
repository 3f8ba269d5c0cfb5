"""`os-sdlc subagent-start`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, option
from os_sdlc.cli.output import report


@command(
    parameters.dispatch("agent dispatches", required=False),
    option("--agent-id", "A", "Who you are; lets you claim it again."),
    option("--transcript", "PATH", "Your transcript, to notice if you end unsettled."),
    examples=("subagent-start 7",),
)
def subagent_start(
    client: Client,
    dispatch_id: int | None,
    agent_id: str | None,
    transcript: str | None,
    as_json: bool,
) -> int:
    """Claim a dispatch, restart its deadline, and print its brief."""
    if dispatch_id is None:
        from os_sdlc.cli.hook_mode import run_in_place_of

        return run_in_place_of("subagent-start", client.context.db, agent_id, transcript, as_json)
    reply = client.subagent_start(dispatch_id, agent_id=agent_id, transcript=transcript)
    report(as_json, reply, reply["brief"])
    return 0
