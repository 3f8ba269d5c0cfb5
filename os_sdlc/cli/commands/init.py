"""`os-sdlc init`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import command, option
from os_sdlc.cli.output import report
from os_sdlc.model import DEFAULT_MAP


@command(
    option("--map", "M", "The bundled map to copy.", default=DEFAULT_MAP, completes="maps"),
    examples=("init", "init --map bugfix"),
)
def init(client: Client, map: str, as_json: bool) -> None:
    """Copy a bundled map into .os-sdlc/maps, to edit and commit."""
    reply = client.init(map=map)
    path = reply["path"]
    what = (
        f"Wrote {path}." if reply["created"] else f"{path} exists already, and was left as it is."
    )
    report(as_json, reply, f"{what}\nEdit it, and check it with: os-sdlc validate {map}")
