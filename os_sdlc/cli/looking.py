"""Commands that show the ledger."""

import time
from contextlib import suppress
from datetime import datetime, timedelta

import click

from os_sdlc.cli import completion, loop
from os_sdlc.cli.declaring import command, exclusive
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import as_problem, print_json, report, say
from os_sdlc.cli.parameters import implementation_argument
from os_sdlc.cli.periods import read_since, start_of
from os_sdlc.cli.replies import NOTHING_YET
from os_sdlc.errors import Problem, missing_extra
from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.location import locate
from os_sdlc.text import one_line, time_or_none
from os_sdlc.transcripts import probe as probing
from os_sdlc.views.board import board
from os_sdlc.views.history import history


@command("status", "status --watch")
@click.option("--all", "everything", is_flag=True, help="Every implementation, however old.")
@click.option("--watch", is_flag=True, help="Keep the table up to date, until Ctrl-C.")
def status(everything: bool, watch: bool, db: str | None, as_json: bool) -> None:
    """Show each implementation's latest dispatch; what needs you comes first."""
    exclusive(watch=watch, json=as_json)
    if watch:
        _watch(everything, db)
    else:
        loop.status(everything=everything, db=db, as_json=as_json)


def _watch(everything: bool, db: str | None) -> None:
    from os_sdlc.cli.screens import terminal

    with terminal.live_board(NOTHING_YET) as draw:
        while True:
            if locate(db).exists():
                with opened(db, only_reads=True) as (ledger, now), ledger.reading() as tx:
                    rows = board(tx, now, everything=everything)
                draw(rows, now)
            time.sleep(1)


@command("implementation-status 3")
@implementation_argument
def implementation_status(implementation_id: int, db: str | None, as_json: bool) -> None:
    """Show one implementation in full, as a timeline."""
    with opened(db, only_reads=True) as (ledger, now), ledger.reading() as tx:
        found = history(tx, implementation_id, now)
    if as_json:
        print_json(found)
        return
    from os_sdlc.cli.screens import terminal, timeline

    terminal.show(timeline.timeline_lines(found, now, terminal.width(), ledger.location))


@command("stats", "stats --since 7d --map feature")
@click.option(
    "--since",
    metavar="WHEN",
    callback=read_since,
    help="Such as 7d, 12h or 2026-12-01.  [default: 30d]",
)
@click.option("--all", "everything", is_flag=True, help="The whole history.")
@click.option(
    "--map",
    "name",
    metavar="M",
    shell_complete=completion.map_names,
    help="Only this map, by name.",
)
def stats(
    since: timedelta | datetime | None,
    everything: bool,
    name: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Show each node's verdicts, failures, time and cost."""
    exclusive(since=since, all=everything)
    if not locate(db).exists():
        report(as_json, {"since": None, "maps": []}, NOTHING_YET)
        return
    from os_sdlc.cli.screens import stats_table, terminal
    from os_sdlc.ledger import tallies
    from os_sdlc.views.stats import maps_of

    with opened(db, only_reads=True) as (ledger, now):
        start = None if everything else start_of(since, now)
        period = f"since {start:%Y-%m-%d %H:%M} UTC" if start else "so far"
        found = maps_of(tallies.settled_since(ledger, start))
        shown = [each for each in found if name in (None, each["map"])]
        if as_json:
            print_json({"since": time_or_none(start), "maps": shown})
        elif shown:
            terminal.show(stats_table.stats_lines(shown, period, terminal.width()))
        elif found:
            others = one_line(", ".join(each["map"] for each in found))
            say(f"No dispatch of the map '{name}' has settled {period}.")
            say(f"These maps have some: {others}")
        else:
            say(_nothing_settled(ledger, period, everything))


def _nothing_settled(ledger: Ledger, period: str, everything: bool) -> str:
    with ledger.reading() as tx:
        if not (implementations.finished(tx, 1) or implementations.active(tx)):
            return NOTHING_YET
    further = ["status"] if everything else ["stats", "--all"]
    return f"No dispatch has settled {period}. See: {ledger.location.command(*further)}"


@command("web", "web --port 0", reports=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=7352,
    metavar="N",
    show_default=True,
    help="The port on 127.0.0.1; 0 picks a free one.",
)
def web(port: int, db: str | None) -> None:
    """Serve the board as a read-only web page, until Ctrl-C."""
    try:
        from os_sdlc.web import pages, serving
    except ModuleNotFoundError:
        raise missing_extra("web", "the web page") from None
    with suppress(Problem), opened(db, only_reads=True):  # any trouble is shown on the page
        pass
    location = locate(db)
    site = pages.site(location, lambda: opened(db, only_reads=True), as_problem)
    serving.serve(site, port, location, lambda url: say(f"The board is at {url} (Ctrl-C stops it)"))


@command("probe ~/.codex/sessions/2026/12/25/rollout-*.jsonl --json", ledger=False)
@click.argument("transcript", type=click.Path(readable=False))
def probe(transcript: str, as_json: bool) -> None:
    """Say how the last turn in a host's transcript stands."""
    turn = probing.probe(transcript)
    data = {"host": turn.host, "turn": turn.state, "at": time_or_none(turn.at)}
    report(as_json, data, f"{turn.state} ({turn.host or 'no host recognised'})")
