"""Settling a dispatch once none of its children can move.

A child that ends can't do this itself, since it holds its own lock, and its parent's comes first.
So the sweep does, which also makes it safe against a kill in between.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from os_sdlc.ledger import dispatches, families, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import FAIL, PASS, Dispatch, Outcome, Source, Task, TaskState
from os_sdlc.model.phrases import ids_in_words
from os_sdlc.text import one_line
from os_sdlc.workflow.engine.refusals import write_each
from os_sdlc.workflow.engine.settle import settle
from os_sdlc.workflow.kinds import kind_of

_UNLANDED = "unlanded"  # a person sent it past its landing
_SHORTFALLS: dict[str, str] = {
    TaskState.FAILED: "failed",
    TaskState.CANCELLED: "cancelled",
    TaskState.ACTIVE: "left waiting",
    _UNLANDED: "not landed",
}


def join_all(ledger: Ledger, now: datetime) -> None:
    tried: set[tuple[int, int]] = set()
    while True:  # a parent that ends may be the last child of its own parent
        with ledger.reading() as tx:
            ready = set(families.ready_to_join(tx)) - tried
        if not ready:
            return
        join = partial(join_if_ready, source=Source.RUNNER, now=now)
        write_each(ledger, [(parent, partial(join, dispatch_id=id)) for id, parent in ready])
        tried |= ready


def join_if_ready(tx: Transaction, dispatch_id: int, source: Source, now: datetime) -> None:
    dispatch = dispatches.lock(tx, dispatch_id)
    if families.ready_to_join(tx, dispatch_id):
        children = families.children_of(tx, dispatch)
        outcome = _outcome(tx, dispatch, children) if children else _no_children(tx, dispatch)
        settle(tx, dispatch, outcome, source, now)


def _ending_of(child: Task) -> str:
    is_complete = child.state == TaskState.COMPLETE
    return _UNLANDED if is_complete and child.branch and not child.landed_at else child.state


def _outcome(tx: Transaction, dispatch: Dispatch, children: Sequence[Task]) -> Outcome:
    lines = [
        f"- {each.id}, {_SHORTFALLS.get(_ending_of(each), each.state)}: {one_line(each.text, 100)}"
        for each in children
    ]
    ids = {how: [each.id for each in children if _ending_of(each) == how] for how in _SHORTFALLS}
    short = [f"{_SHORTFALLS[how]}: {ids_in_words(ids[how])}" for how in ids if ids[how]]
    if not short:
        whole = f"all {len(children)} children are" if children[1:] else "its child is"
        return Outcome(PASS, "\n".join(lines), detail=f"{whole} complete")
    again = tx.location.command("resume", dispatch.task_id, "--at", dispatch.node)
    if ids[_UNLANDED]:
        again = f"{tx.location.command('land', *ids[_UNLANDED])} && {again}"
    remedy = f"To go on with the children that are not complete: {again}"
    detail = f"not every child is complete; {'; '.join(short)}"
    return Outcome(FAIL, "\n".join([remedy, "", *lines]), detail=detail)


def _no_children(tx: Transaction, dispatch: Dispatch) -> Outcome:
    node = node_of(tx, dispatch)
    source = str(kind_of(node).source(node))
    stop = maps.of(tx, tasks.get(tx, dispatch.task_id)).nodes[source].routing_name
    again = tx.location.command("resume", dispatch.task_id, "--at", stop)
    detail = f"{source} listed no tasks, so nothing was done"
    remedy = f"To have the list written again: {again}"
    # It passes, so the map may well go on to its end with no other word of this.
    tx.warn(f"task {dispatch.task_id}: {detail}. {remedy}")
    return Outcome(PASS, remedy, detail=detail)
