"""`os-sdlc doctor`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import command
from os_sdlc.cli.output import report


@command(examples=("doctor",))
def doctor(client: Client, as_json: bool) -> int:
    """Check the ledger, the hosts and their hooks. Exit 1 on a problem."""
    health, lines = client.doctor(), []
    for each in health["findings"]:
        lines.append(f"{each['status']:8} {each['check']}: {each['message']}")
        lines += [f"{'':9}fix: {each['remedy']}"] if each["remedy"] else []
    report(as_json, health, "\n".join(lines))
    return 0 if health["ok"] else 1
