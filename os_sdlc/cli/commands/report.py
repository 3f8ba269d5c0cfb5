"""`os-sdlc report`."""

from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import command, option
from os_sdlc.cli.output import print_json, say
from os_sdlc.cli.screens import terminal
from os_sdlc.cli.screens.report import as_markdown, report_lines
from os_sdlc.client import Client

_FORMATS = ("text", "markdown")


@command(
    option("--since", "PERIOD", "Such as 12h, 7d or 2026-12-01.  [default: 24h]"),
    option(
        "--format",
        "|".join(_FORMATS),
        "For the terminal, or for a pull request or a chat.",
        convert=parameters.one_of(*_FORMATS),
        default="text",
        completes="report formats",
    ),
    examples=("report", "report --since 7d --format markdown"),
)
def report(client: Client, since: str | None, format: str, as_json: bool) -> None:
    """Say what needs you, what landed, and what it cost."""
    found = client.report(since=since)
    if as_json:
        print_json(found)
    elif not client.has_ledger():
        say(wording.NOTHING_YET)
    elif format == "markdown":
        say(as_markdown(found, client))
    else:
        terminal.show(report_lines(found, client))
