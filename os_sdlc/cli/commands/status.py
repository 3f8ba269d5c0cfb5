"""`os-sdlc status`."""

import time

from os_sdlc.api.client import Client
from os_sdlc.cli import wording
from os_sdlc.cli.declaring import command, flag
from os_sdlc.cli.output import report
from os_sdlc.errors import refuse_together


@command(
    flag("--all", "Every implementation, however old.", name="everything"),
    flag("--watch", "Keep the table up to date, until Ctrl-C."),
    examples=("status", "status --watch"),
)
def status(client: Client, everything: bool, watch: bool, as_json: bool) -> None:
    """Show each implementation's latest dispatch; what needs you comes first."""
    refuse_together(watch=watch, json=as_json)
    if watch:
        _watch(client, everything)
        return
    board = client.status(all=everything)
    if as_json or not any(board.values()):
        report(as_json, board, wording.NOTHING_YET)
        return
    from os_sdlc.cli.screens import terminal

    terminal.show(terminal.board_lines(board, client.context.now, terminal.width()))


def _watch(client: Client, everything: bool) -> None:
    from os_sdlc.cli.screens import terminal

    with terminal.live_board(wording.NOTHING_YET) as draw:
        while True:
            if client.context.location.exists():
                draw(client.status(all=everything), client.context.now)
            time.sleep(1)
