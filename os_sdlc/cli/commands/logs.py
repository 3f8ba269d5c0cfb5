"""`os-sdlc logs`."""

import json
import select
import sys
import time
from collections.abc import Callable, Iterator

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import Parameter, command, flag
from os_sdlc.cli.output import print_json
from os_sdlc.model.log_rows import LogEntry, Logs


class _ShortFlag(Parameter):
    is_option = True


@command(
    parameters.IMPLEMENTATION,
    _ShortFlag("-f", "follow", "Follow it from step to step, until it ends.", default=False),
    flag("--raw", "The logs' own lines. In a pipe, all else goes to stderr."),
    examples=("logs 3", "logs 3 -f", "logs 3 -f --json"),
)
def logs(client: Client, implementation_id: int, follow: bool, raw: bool, as_json: bool) -> None:
    """Read what a task's agents and checks say and do."""
    from os_sdlc.api.logs import TICK_SECONDS, pages
    from os_sdlc.cli.screens.log_lines import LogPrinter

    read = pages(client.context, implementation_id, raw=raw, following=follow)
    if as_json and not follow:
        _print_as_one_object(read)
        return
    show: Callable[[LogEntry], None] = print_json
    if not as_json:
        show = LogPrinter(implementation_id, raw=raw).show
    for page in read:
        for entry in page["entries"]:
            show(entry)
        sys.stdout.flush()
        if follow and not page["more"] and page["implementation_state"] == "active":
            _rest(TICK_SECONDS)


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
