"""`os-sdlc setup`."""

from os_sdlc.api.client import Client
from os_sdlc.api.hosts import DEFAULT_HOST, HOSTS_WITH_HOOKS
from os_sdlc.cli.declaring import argument, command, flag
from os_sdlc.cli.output import report


@command(
    argument("|".join(HOSTS_WITH_HOOKS), "host"),
    flag("--user", "For all your repositories, and not only this one."),
    flag("--remove", "Take out what setup put in."),
    examples=(
        f"setup {DEFAULT_HOST}",
        f"setup {HOSTS_WITH_HOOKS[-1]} --user",
        f"setup {DEFAULT_HOST} --remove",
    ),
)
def setup(client: Client, host: str, user: bool, remove: bool, as_json: bool) -> None:
    """Install hooks, permissions, the orchestrator skill and agents for a host."""
    reply = client.setup(host, user=user, remove=remove)
    changes, notes = reply["changes"], {"kept": " (yours, so left as it is)"}
    lines = [f"{each['action']:8}{each['path']}{notes.get(each['action'], '')}" for each in changes]
    if all(each["action"] == "kept" for each in changes):
        lines.append("Nothing to change.")
    if reply["advice"]:
        lines.append(f"\n{reply['advice']}")
    report(as_json, reply, "\n".join(lines))
