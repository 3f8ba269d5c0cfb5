"""`os-sdlc status`."""

import time
from collections.abc import Callable
from functools import partial

from os_sdlc.api.client import Client
from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.cli import wording
from os_sdlc.cli.declaring import command, flag, option
from os_sdlc.cli.output import report
from os_sdlc.errors import refuse_together

if TYPE_CHECKING:
    from os_sdlc.model.rows import Board


@command(
    flag("--all", "Every implementation, however old.", name="everything"),
    flag("--watch", "Keep the table up to date, until Ctrl-C."),
    option("--state", "S", "Only those in this state, from all of history.", completes="states"),
    option("--grep", "TEXT", "Only those whose task or key holds this text."),
    option("--since", "PERIOD", "Only those at work since then, such as 12h or 2026-12-01."),
    examples=("status", "status --watch", "status --state failed --since 12h"),
)
def status(
    client: Client, everything: bool, watch: bool, as_json: bool, **filters: str | None
) -> None:
    """Show each implementation's latest dispatch; what needs you comes first."""
    refuse_together(watch=watch, json=as_json)
    read = partial(client.status, all=everything, **filters)
    is_filtered = any(value is not None for value in filters.values())
    when_empty = "No implementation matches." if is_filtered else wording.NOTHING_YET
    if watch:
        _watch(client, read, when_empty)
        return
    board = read()
    if as_json or not any(board.values()):
        report(as_json, board, when_empty)
        return
    from os_sdlc.cli.screens import terminal

    terminal.show(
        terminal.board_lines(
            board, client.context, terminal.width(), whole=everything or is_filtered
        )
    )


def _watch(client: Client, read: "Callable[[], Board]", when_empty: str) -> None:
    from os_sdlc.cli.screens import terminal

    with terminal.live_board(when_empty) as draw:
        while True:
            if client.context.location.exists():
                draw(read(), client.context)
            time.sleep(1)
