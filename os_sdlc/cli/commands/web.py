"""`os-sdlc web`."""

from contextlib import suppress

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, option
from os_sdlc.cli.output import say
from os_sdlc.errors import Problem, missing_extra


def _port(typed: str) -> int:
    if (port := parameters.whole_number(0)(typed)) > 65535:
        raise ValueError(f"{port} is more than 65535.")
    return port


@command(
    option(
        "--port", "N", "The port on 127.0.0.1; 0 picks a free one.", convert=_port, default=7352
    ),
    examples=("web", "web --port 0"),
    reports=False,
)
def web(client: Client, port: int) -> None:
    """Serve the board as a read-only web page, until Ctrl-C."""
    try:
        from os_sdlc.web import pages, serving
    except ModuleNotFoundError:
        raise missing_extra("web", "the web page") from None
    with suppress(Problem):  # this sweeps; any trouble is shown on the page
        client.status()
    serving.serve(
        pages.site(client),
        port,
        client.context,
        lambda url: say(f"The board is at {url} (Ctrl-C stops it)"),
    )
