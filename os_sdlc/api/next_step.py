"""`next-step`."""

from collections.abc import Sequence

from os_sdlc.api.context import Context
from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.workflow.next_step import next_steps

if TYPE_CHECKING:
    from os_sdlc.model.steps import NextSteps


def next_step(
    context: Context, ids: Sequence[int], limit: int | None, wait_seconds: float
) -> "NextSteps":
    if not ids and not context.location.exists():
        return {"steps": [], "held_back": [], "finished": []}
    with context.opened() as (ledger, now):
        return next_steps(ledger, ids, limit, now, wait_seconds, context.directory)
