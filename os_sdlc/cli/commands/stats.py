"""`os-sdlc stats`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import wording
from os_sdlc.cli.declaring import command, flag, option
from os_sdlc.cli.output import print_json, say
from os_sdlc.text import one_line


@command(
    option("--since", "WHEN", "Such as 7d, 12h or 2026-12-01.  [default: 30d]"),
    flag("--all", "The whole history.", name="everything"),
    option("--map", "M", "Only this map, by name.", completes="maps"),
    examples=("stats", "stats --since 7d --map feature"),
)
def stats(
    client: Client, since: str | None, everything: bool, map: str | None, as_json: bool
) -> None:
    """Show each node's verdicts, failures, time and cost."""
    found = client.stats(since=since, all=everything, map=map)
    period = f"since {found['since'][:16].replace('T', ' ')} UTC" if found["since"] else "so far"
    if as_json:
        print_json(found)
    elif found["maps"]:
        from os_sdlc.cli.screens import stats_table, terminal

        terminal.show(stats_table.stats_lines(found["maps"], period, terminal.width()))
    elif map is not None and (others := client.stats(since=since, all=everything)["maps"]):
        say(f"No dispatch of the map '{map}' has settled {period}.")
        say(f"These maps have some: {one_line(', '.join(each['map'] for each in others))}")
    elif client.status()["implementations"]:
        further = ["status"] if everything else ["stats", "--all"]
        say(f"No dispatch has settled {period}. See: {client.context.command(*further)}")
    else:
        say(wording.NOTHING_YET)
