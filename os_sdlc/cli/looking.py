"""Commands that show the ledger."""

import time

import click

from os_sdlc.cli import completion, loop
from os_sdlc.cli.declaring import ID, command, exclusive
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import print_json, report
from os_sdlc.ledger.location import locate
from os_sdlc.text import timestamp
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
    from os_sdlc.views import terminal

    with terminal.live_board(loop.NOTHING_YET) as draw:
        while True:
            if locate(db).exists():
                with opened(db, only_reads=True) as (ledger, now), ledger.reading() as tx:
                    rows = board(tx, now, everything=everything)
                draw(rows, now)
            time.sleep(1)


@command("implementation-status 3")
@click.argument(
    "implementation_id", metavar="IMPL", type=ID, shell_complete=completion.implementation_ids
)
def implementation_status(implementation_id: int, db: str | None, as_json: bool) -> None:
    """Show one implementation in full, as a timeline."""
    with opened(db, only_reads=True) as (ledger, now), ledger.reading() as tx:
        found = history(tx, implementation_id, now)
    if as_json:
        print_json(found)
        return
    from os_sdlc.views import terminal, timeline

    terminal.show(timeline.timeline_lines(found, now, terminal.width(), ledger.location))


@command("probe ~/.codex/sessions/2026/12/25/rollout-*.jsonl --json", ledger=False)
@click.argument("transcript", type=click.Path(readable=False))
def probe(transcript: str, as_json: bool) -> None:
    """Say how the last turn in a host's transcript stands."""
    turn = probing.probe(transcript)
    data = {"host": turn.host, "turn": turn.state, "at": turn.at and timestamp(turn.at)}
    report(as_json, data, f"{turn.state} ({turn.host or 'no host recognised'})")
