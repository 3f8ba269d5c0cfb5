"""`os-sdlc hook`."""

from os_sdlc.api.client import Client
from os_sdlc.api.hosts import DEFAULT_HOST
from os_sdlc.cli.declaring import argument, command
from os_sdlc.cli.hook_mode import run_hook


@command(argument("HOST", "host"), examples=(f"hook {DEFAULT_HOST} < payload.json",), reports=False)
def hook(client: Client, host: str) -> int:
    """Take a host's hook payload on stdin. `setup` installs this."""
    return run_hook(host, client.context.db)
