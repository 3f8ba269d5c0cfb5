"""`status` and `implementation-status`."""

from os_sdlc.api.context import Context
from os_sdlc.model.rows import Board, History
from os_sdlc.views.board import board


def status(
    context: Context, everything: bool, state: str | None, grep: str | None, since: str | None
) -> Board:
    if not context.location.exists():
        return {"implementations": [], "gates": []}
    with context.opened(only_reads=True) as (ledger, now), ledger.reading() as tx:
        return board(tx, now, everything=everything)


def implementation_status(context: Context, implementation_id: int) -> History:
    from os_sdlc.views.history import history

    with context.opened(only_reads=True) as (ledger, now), ledger.reading() as tx:
        return history(tx, implementation_id, now)
