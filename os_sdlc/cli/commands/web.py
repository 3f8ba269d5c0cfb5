"""`os-sdlc web`."""

import secrets
import sys
from contextlib import closing, suppress

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, flag, option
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
    flag("--steer", "Let the browser act, even though this is not run at a terminal."),
    examples=("web", "web --port 0"),
    reports=False,
)
def web(client: Client, port: int, steer: bool) -> None:
    """Review, answer and land in a browser, until Ctrl-C.

    At a terminal, the address holds a secret, and a browser that has opened it can act. Any other
    can only look.
    """
    try:
        from os_sdlc.web import landings, pages, serving
    except ModuleNotFoundError:
        raise missing_extra("web", "the web page") from None
    with suppress(Problem):  # this sweeps; any trouble is shown on the page
        client.status()
    secret = secrets.token_urlsafe(24) if steer or sys.stdout.isatty() else None
    fragment = f"#secret={secret}" if secret else ""
    with closing(landings.Landings(client.context.db)) as under_way:
        serving.serve(
            pages.site(client, secret, under_way),
            port,
            client.context,
            lambda url: say(f"The board is at {url}{fragment} (Ctrl-C stops it)"),
        )
