"""`os-sdlc probe`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import argument, command
from os_sdlc.cli.output import report


@command(
    argument("TRANSCRIPT", "transcript", completes="files"),
    examples=("probe transcript.jsonl --json",),
    ledger=False,
)
def probe(client: Client, transcript: str, as_json: bool) -> None:
    """Say how the last turn in a host's transcript stands."""
    from os_sdlc.api.probe import probe

    found = probe(transcript)
    report(as_json, found, f"{found['turn']} ({found['host'] or 'no host recognised'})")
