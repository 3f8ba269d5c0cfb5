"""`pause` and `unpause`."""

import os
from collections.abc import Sequence

from os_sdlc.api.context import Context
from os_sdlc.api.describing import standing
from os_sdlc.api.replies import Pauses
from os_sdlc.ledger import dispatches, families, implementations, pauses
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Worker
from os_sdlc.workflow import callers, pausing
from os_sdlc.workflow.scheduler import is_paused


def pause(context: Context, ids: Sequence[int]) -> Pauses:
    # It holds new tasks too, so it makes sense before the first of them.
    with context.opened(create=not ids) as (ledger, now), ledger.transaction() as tx:
        caller = callers.identify_steering(tx, os.environ, "pause")
        return _reply(tx, ids, pausing.pause(tx, caller, ids, now))


def unpause(context: Context, ids: Sequence[int]) -> Pauses:
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        caller = callers.identify_steering(tx, os.environ, "unpause")
        return _reply(tx, ids, pausing.unpause(tx, caller, ids, now))


def _reply(tx: Transaction, ids: Sequence[int], changed: bool) -> Pauses:
    named = [implementations.get(tx, id) for id in dict.fromkeys(ids)]
    working = (
        each for each in dispatches.pending(tx) if each.worker in (Worker.AGENT, Worker.COMMAND)
    )
    family = {*ids, *families.descendants(tx, ids)}
    return {
        "changed": changed,
        "ledger_paused": pauses.ledger_is_paused(tx),
        "implementations": [{**standing(each), "paused": is_paused(tx, each)} for each in named],
        "running": [each.id for each in working if not ids or each.implementation_id in family],
    }
