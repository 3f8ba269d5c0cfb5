"""What may be handed out, and in what order. Handing work out is what starts its deadline.

`next-step`, replies, relays and the runner all ask here. `in_turn` decides who goes first,
`waiting` who may not go yet, and `due` what an implementation may be given.
"""

import sys
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import dependencies, dispatches, implementations, maps, pauses
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.dependencies import Predecessor
from os_sdlc.model import PASS, Dispatch, Implementation, Map, Node, Source, Worker
from os_sdlc.system.locks import is_held
from os_sdlc.workflow import order
from os_sdlc.workflow.advancing import begin, is_a_question, open_dispatch
from os_sdlc.workflow.kinds import is_preparation, kind_of, work_at
from os_sdlc.workflow.trouble import warn_and_go_on


def queue(tx: Transaction, ids: Sequence[int]) -> list[Implementation]:
    """Those named, or else all, that are active on this machine, in turn. Some may be waiting."""
    named = [implementations.get(tx, id) for id in dict.fromkeys(ids)]
    found = named or implementations.active(tx)
    return in_turn(tx, [each for each in found if _is_active_here(tx, each)])


def in_turn(tx: Transaction, found: Sequence[Implementation]) -> list[Implementation]:
    """The most urgent first, and equals as they were given."""
    if len(found) < 2:  # a reply's cost must not grow with the backlog
        return list(found)
    awaited = dependencies.awaited(tx)
    priorities = implementations.priorities(tx) if awaited else {}
    priorities |= {each.id: each.priority for each in found}
    urgency = order.urgencies(priorities, awaited)
    return sorted(found, key=lambda each: urgency[each.id], reverse=True)


def waits_for(tx: Transaction, implementation: Implementation) -> list[int]:
    """The predecessors that are not complete, if it has not begun."""
    return [each.id for each in waiting(tx, [implementation]).get(implementation.id, ())]


def waiting(tx: Transaction, found: Sequence[Implementation]) -> dict[int, list[Predecessor]]:
    """For each of these that waits: what it waits for, with their states. One query at most."""
    ids = [each.id for each in found if each.active and not each.begun]
    awaited = dependencies.awaited(tx, ids[0] if len(ids) == 1 else None) if ids else {}
    return {id: awaited[id] for id in ids if id in awaited}


def ahead_of(tx: Transaction, ids: Iterable[int]) -> set[int]:
    """All that must complete before these can begin, where no failure is in the way."""
    return order.ahead_of(ids, dependencies.awaited(tx))


def first_in_line(tx: Transaction, ids: Iterable[int]) -> set[int]:
    """Where work would bring these nearer: what they wait for, and does not itself wait."""
    awaited = dependencies.awaited(tx)
    return order.ahead_of(ids, awaited) - awaited.keys()


def due(tx: Transaction, implementation: Implementation) -> list[Node]:
    """The nodes that routing has reached, and that this machine has yet to hand out."""
    if not _is_active_here(tx, implementation) or waits_for(tx, implementation):
        return []
    if is_paused(tx, implementation) and not _has_a_first_question(tx, implementation):
        return []
    given = dispatches.of_visit(tx, implementation.id, implementation.visit)
    work = work_at(maps.of(tx, implementation), implementation.node)
    return [node for node in work if node.name not in given]


def is_paused(tx: Transaction, implementation: Implementation) -> bool:
    return bool(implementation.paused_at) or pauses.ledger_is_paused(tx)


def _is_active_here(tx: Transaction, implementation: Implementation) -> bool:
    return implementation.active and tx.location.is_home_of(implementation)


def hand_out(
    tx: Transaction, ids: Sequence[int], source: Source, now: datetime, limit: int | None = None
) -> list[Dispatch]:
    """Hand out what is due in these implementations, until `limit` dispatches run in all."""
    if limit is not None:
        tx.lock_ledger()  # or two callers would count the same room, and each fill it
    locked = [implementations.get(tx, id, lock=True) for id in sorted(set(ids))]
    room = _room(tx, limit)
    given: list[Dispatch] = []
    for each in in_turn(tx, locked):
        nodes = due(tx, each)
        if nodes and _has_a_first_question(tx, each):
            begin(tx, each, source, now)
        else:
            given += _give(tx, each, nodes[: room - len(given)], source, now)
    return given


def _give(
    tx: Transaction,
    implementation: Implementation,
    nodes: Sequence[Node],
    source: Source,
    now: datetime,
) -> list[Dispatch]:
    if nodes and not implementation.begun:
        implementation = begin(tx, implementation, source, now)
    return [open_dispatch(tx, implementation, node, source, now) for node in nodes]


def _has_a_first_question(tx: Transaction, implementation: Implementation) -> bool:
    """Beginning such a one puts its question, which needs no room and no worker."""
    return not implementation.begun and is_a_question(
        maps.of(tx, implementation), implementation.node
    )


def hand_out_if_due(
    ledger: Ledger, ids: Sequence[int], limit: int | None, source: Source, now: datetime
) -> None:
    """For the named implementations, or all. It reads first, so asking again writes nothing."""
    with ledger.reading() as tx:
        room = _room(tx, limit)
        ready: list[int] = []
        for each in unblocked(tx, queue(tx, ids)):
            with warn_and_go_on(ledger, each.id):
                if _has_a_first_question(tx, each):
                    ready.append(each.id)
                elif room > 0 and (nodes := due(tx, each)):
                    ready.append(each.id)
                    room -= len(nodes)
    if ready:
        with ledger.transaction() as tx:
            hand_out(tx, ready, source, now, limit)


def unblocked(tx: Transaction, found: Sequence[Implementation]) -> list[Implementation]:
    held = waiting(tx, found)
    return [each for each in found if each.id not in held]


def _room(tx: Transaction, limit: int | None) -> int:
    """How many more dispatches may run. A question takes no room: nothing is working on it."""
    if limit is None:
        return sys.maxsize
    return max(0, limit - sum(each.worker != Worker.PERSON for each in dispatches.pending(tx)))


class Offer(NamedTuple):
    """What a runner could start in one implementation."""

    untaken: list[Dispatch]  # handed out, but nobody has started them
    due: list[Node]
    waits_for: Dispatch | None  # what somebody else has, if that is why nothing is offered

    @property
    def size(self) -> int:
        return len(self.untaken) + len(self.due)


def offer(
    tx: Transaction, implementation: Implementation, workers: Container[str | None], now: datetime
) -> Offer:
    """The work there is for a runner that can start these workers."""
    if not _is_active_here(tx, implementation):
        return Offer([], [], None)
    handed_out = dispatches.open_in(tx, implementation)
    untaken = [each for each in handed_out if each.worker in workers and not each.taken(now)]
    map = maps.of(tx, implementation)
    nodes = [node for node in due(tx, implementation) if _is_for(workers, map, node)]
    if not (untaken or nodes):
        return Offer([], [], next((each for each in handed_out if each.taken(now)), None))
    if earlier := _earlier_step_still_running(tx, implementation):
        return Offer([], [], earlier)
    return Offer(untaken, nodes, None)


def _is_for(workers: Container[str | None], map: Map, node: Node) -> bool:
    """Whether a runner of these workers takes the node. Any runner can put a first question."""
    if is_preparation(node.kind):  # or a runner with no agents would prepare the whole backlog
        return any(_is_for(workers, map, each) for each in work_at(map, node.target(PASS)))
    worker = kind_of(node).worker
    return worker in workers or worker == Worker.PERSON


def hand_out_to_runner(
    tx: Transaction,
    implementation_id: int,
    workers: Container[str | None],
    make_room: Callable[[int], int],
    now: datetime,
) -> list[Dispatch]:
    """The dispatches for the runner to claim in this transaction.

    `make_room` is told how many there could be, and returns how many the runner can take.
    """
    implementation = implementations.get(tx, implementation_id, lock=True)
    offered = offer(tx, implementation, workers, now)
    if offered.due and _has_a_first_question(tx, implementation):
        begin(tx, implementation, Source.RUNNER, now)
        return []
    room = make_room(offered.size)
    untaken = offered.untaken[:room]
    nodes = offered.due[: room - len(untaken)]
    return untaken + _give(tx, implementation, nodes, Source.RUNNER, now)


def _earlier_step_still_running(tx: Transaction, implementation: Implementation) -> Dispatch | None:
    """A dispatch that has ended, but whose process may still change the directory."""
    recent = dispatches.leading_up_to(tx, implementation)
    earlier = (each for each in recent if each.visit < implementation.visit)
    return next((each for each in earlier if each.lock_path and is_held(each.lock_path)), None)
