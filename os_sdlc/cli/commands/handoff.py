"""`os-sdlc handoff`."""

import sys

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, flag
from os_sdlc.cli.output import report


@command(
    parameters.dispatch(None),
    flag("--late", "Print what was kept but did not settle it."),
    examples=("handoff 7", "handoff 7 --late > recovered.md"),
)
def handoff(client: Client, dispatch_id: int, late: bool, as_json: bool) -> None:
    """Print a dispatch's handoff, whole."""
    kept = client.handoff(dispatch_id)
    text = (None if late else kept["content"]) or kept["late_content"] or ""
    if as_json or sys.stdout.isatty():
        report(as_json, kept, text)
    else:
        sys.stdout.buffer.write(text.encode())
