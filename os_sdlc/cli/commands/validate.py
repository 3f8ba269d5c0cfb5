"""`os-sdlc validate`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import argument, command
from os_sdlc.cli.output import report
from os_sdlc.text import one_line
from os_sdlc.views.wording import counted


@command(
    argument("MAP", "map", completes="maps"),
    examples=("validate feature", "validate workflows/release.yaml"),
    ledger=False,
)
def validate(client: Client, map: str, as_json: bool) -> None:
    """Check a map, and report every problem at once."""
    from os_sdlc.api.maps import validate

    found = validate(client.context, map)
    count = counted(sum(not node["parent"] for node in found["nodes"]), "node")
    lines = [f"{found['path']} is valid: {count}, starting at {found['start']}."]
    lines += [f"  {one_line(node)} follows {path}" for node, path in found["submaps"].items()]
    report(as_json, found, "\n".join(lines))
