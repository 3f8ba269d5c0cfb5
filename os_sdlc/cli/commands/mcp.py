"""`os-sdlc mcp`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import command, flag
from os_sdlc.errors import missing_extra


@command(
    flag("--steer", "Also offer gates, and what a person does: start, answer, land and so on."),
    examples=("mcp", "mcp --steer"),
    reports=False,
)
def mcp(client: Client, steer: bool) -> None:
    """Serve the commands as MCP tools, on stdin and stdout."""
    try:
        from os_sdlc.mcp.server import serve
    except ModuleNotFoundError:
        raise missing_extra("mcp", "the MCP server") from None
    serve(client.context.db, steer=steer)
