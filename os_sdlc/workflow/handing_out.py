"""Handing out work, which is what starts a deadline."""

from collections.abc import Sequence
from datetime import datetime

from os_sdlc.ledger import dispatches, implementations, maps
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Implementation, Node, Source, Worker
from os_sdlc.workflow.advancing import open_dispatch
from os_sdlc.workflow.isolation import contained


def due(tx: Transaction, implementation: Implementation) -> list[Node]:
    """The nodes that routing has reached, and that this machine has yet to hand out."""
    if not implementation.active or not tx.location.is_home_of(implementation):
        return []
    given = dispatches.of_visit(tx, implementation.id, implementation.visit)
    work = maps.of(tx, implementation).work_at(implementation.node)
    return [node for node in work if node.name not in given]


def hand_out(
    tx: Transaction, ids: Sequence[int], source: Source, now: datetime, limit: int | None = None
) -> list[Dispatch]:
    if limit is not None:
        tx.lock_ledger()  # or two callers would count the same room, and each fill it
    locked = [implementations.get(tx, id, lock=True) for id in sorted(set(ids))]
    wanted = [(each, node) for each in locked for node in due(tx, each)]
    if limit is not None:
        wanted = wanted[: room(tx, limit)]
    return [open_dispatch(tx, each, node, source, now) for each, node in wanted]


def room(tx: Transaction, limit: int) -> int:
    """How many more dispatches may run. A question takes no room: nothing is working on it."""
    return max(0, limit - sum(each.worker != Worker.PERSON for each in dispatches.pending(tx)))


def hand_out_if_due(
    ledger: Ledger, ids: Sequence[int], limit: int | None, source: Source, now: datetime
) -> None:
    """For the named implementations, or all. It looks first, so asking again writes nothing."""
    with ledger.reading() as tx:
        named = [implementations.get(tx, id) for id in ids] or implementations.active(tx)
        waiting = []
        for each in named:
            with contained(ledger, each.id):
                waiting += [each.id] if due(tx, each) else []
        if not waiting or (limit is not None and not room(tx, limit)):
            return
    with ledger.transaction() as tx:
        hand_out(tx, waiting, source, now, limit)
