"""The commands that look at the ledger."""

import json
import select
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from os_sdlc.cli import output, parameters, wording
from os_sdlc.cli.declaring import Parameter, argument, command, flag, option
from os_sdlc.cli.output import print_json, say
from os_sdlc.client import Client
from os_sdlc.errors import refuse_together
from os_sdlc.model.replies import LogEntry, Logs
from os_sdlc.model.rows import Board
from os_sdlc.text import one_line

_FOLLOW_SECONDS = 0.5
_REPORT_FORMATS = ("text", "markdown")


@command(
    flag("--all", "Every task, however old.", name="everything"),
    flag("--watch", "Keep the table up to date, until Ctrl-C."),
    option("--state", "S", "Only those in this state, from all of history.", completes="states"),
    option("--grep", "TEXT", "Only those whose task or key holds this text."),
    option("--since", "PERIOD", "Only those at work since then, such as 12h or 2026-12-01."),
    examples=("status", "status --watch", "status --state failed --since 12h"),
)
def status(
    client: Client, everything: bool, watch: bool, as_json: bool, **filters: str | None
) -> None:
    """Show each task's latest dispatch; what needs you comes first."""
    refuse_together(watch=watch, json=as_json)
    read = partial(client.status, all=everything, **filters)
    is_filtered = any(value is not None for value in filters.values())
    when_empty = "No task matches." if is_filtered else wording.NOTHING_YET
    if watch:
        _watch(client, read, when_empty)
        return
    board = read()
    if as_json or not any(board.values()):
        output.report(as_json, board, when_empty)
        return
    from os_sdlc.cli.screens import terminal

    terminal.show(
        terminal.board_lines(board, client, terminal.width(), whole=everything or is_filtered)
    )


def _watch(client: Client, read: Callable[[], Board], when_empty: str) -> None:
    from os_sdlc.cli.screens import terminal

    with terminal.live_board(when_empty) as draw:
        while True:
            if client.has_ledger():
                draw(read(), client)
            time.sleep(1)


@command(
    option("--since", "PERIOD", "Such as 12h, 7d or 2026-12-01.  [default: 24h]"),
    option(
        "--format",
        "|".join(_REPORT_FORMATS),
        "For the terminal, or for a pull request or a chat.",
        convert=parameters.one_of(*_REPORT_FORMATS),
        default="text",
        completes="report formats",
    ),
    examples=("report", "report --since 7d --format markdown"),
)
def report(client: Client, since: str | None, format: str, as_json: bool) -> None:
    """Say what needs you, what landed, and what it cost."""
    from os_sdlc.cli.screens import terminal
    from os_sdlc.cli.screens.report import as_markdown, report_lines

    found = client.report(since=since)
    if as_json:
        print_json(found)
    elif not client.has_ledger():
        say(wording.NOTHING_YET)
    elif format == "markdown":
        say(as_markdown(found, client))
    else:
        terminal.show(report_lines(found, client))


@command(parameters.TASK, examples=("implementation-status 3",))
def implementation_status(client: Client, task_id: int, as_json: bool) -> None:
    """Show one task in full, as a timeline."""
    history = client.implementation_status(task_id)
    if as_json:
        print_json(history)
        return
    from os_sdlc.cli.screens import terminal, timeline

    terminal.show(timeline.timeline_lines(history, terminal.width(), client))


class _ShortFlag(Parameter):
    is_option = True


@command(
    parameters.TASK,
    _ShortFlag("-f", "follow", "Follow it from step to step, until it ends.", default=False),
    flag("--raw", "The logs' own lines. In a pipe, all else goes to stderr."),
    examples=("logs 3", "logs 3 -f", "logs 3 -f --json"),
)
def logs(client: Client, task_id: int, follow: bool, raw: bool, as_json: bool) -> None:
    """Read what a task's agents and checks say and do."""
    from os_sdlc.cli.screens.log_lines import LogPrinter

    read = client.log_pages(task_id, raw=raw, following=follow)
    if as_json and not follow:
        _print_as_one_object(read)
        return
    show: Callable[[LogEntry], None] = print_json
    if not as_json:
        show = LogPrinter(task_id, raw=raw).show
    for page in read:
        for entry in page["entries"]:
            show(entry)
        sys.stdout.flush()
        if follow and not page["more"] and page["implementation_state"] == "active":
            _rest(_FOLLOW_SECONDS)


def _print_as_one_object(pages: Iterator[Logs]) -> None:
    """A page at a time, since all the entries may not fit in memory."""
    opening, comma, rest = '{"entries": [', "", {}
    for page in pages:
        entries = json.dumps(page["entries"])[1:-1]
        sys.stdout.write(opening + (entries and comma + entries))
        opening, comma = "", ", " if entries else comma
        rest = {name: value for name, value in page.items() if name != "entries"}
    print(f"], {json.dumps(rest)[1:]}")


def _rest(seconds: float) -> None:
    """Sleep, unless the reader leaves: `| head` must not hang until the agent next speaks."""
    watcher = select.poll()
    watcher.register(sys.stdout, 0)
    events = [event for _, event in watcher.poll(seconds * 1000)]
    if any(event & (select.POLLERR | select.POLLHUP) for event in events):
        raise BrokenPipeError
    if events:  # macOS can't poll a terminal
        time.sleep(seconds)


@command(
    option("--since", "WHEN", "Such as 7d, 12h or 2026-12-01.  [default: 30d]"),
    flag("--all", "The whole history.", name="everything"),
    option("--map", "M", "Only this map, by name.", completes="maps"),
    option("--by", "model", "Split each node by host and model.", completes="splits"),
    examples=("stats", "stats --since 7d --map feature", "stats --by model"),
)
def stats(
    client: Client,
    since: str | None,
    everything: bool,
    map: str | None,
    by: str | None,
    as_json: bool,
) -> None:
    """Show each node's verdicts, failures, time and cost."""
    found = client.stats(since=since, all=everything, map=map, by=by)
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
        say(f"No dispatch has settled {period}. See: {client.command(*further)}")
    else:
        say(wording.NOTHING_YET)


@command(
    argument("TRANSCRIPT", "transcript", completes="files"),
    examples=("probe transcript.jsonl --json",),
    ledger=False,
)
def probe(client: Client, transcript: str, as_json: bool) -> None:
    """Say how the last turn in a host's transcript stands."""
    found = client.probe(transcript)
    output.report(as_json, found, f"{found['turn']} ({found['host'] or 'no host recognised'})")
