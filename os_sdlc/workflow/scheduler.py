"""What may be handed out, and in what order. Handing work out is what starts its deadline.

`next-step`, replies, relays and the runner all ask here. `in_turn` decides who goes first,
`unblocked` who need not wait, and `due` what an implementation may be given.
"""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from os_sdlc.ledger import dependencies, dispatches, families, implementations, maps, pauses
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Implementation, Node, Source, Worker
from os_sdlc.workflow.advancing import begin, open_dispatch
from os_sdlc.workflow.kinds import is_a_question, kind_of, only_waits, work_at


def queue(tx: Transaction, ids: Sequence[int]) -> list[Implementation]:
    """Those named, or else all, that are active on this machine, in turn. Some may be waiting."""
    found = with_descendants(tx, ids) or implementations.active(tx)
    return in_turn(tx, [each for each in found if is_active_here(tx, each)])


def with_descendants(tx: Transaction, ids: Sequence[int]) -> list[Implementation]:
    """Those named, and what is active under them."""
    named = [implementations.get(tx, id) for id in dict.fromkeys(ids)]
    below = (implementations.get(tx, id) for id in families.descendants(tx, ids) if id not in ids)
    return named + [each for each in below if each.active]


def in_turn(tx: Transaction, found: Sequence[Implementation]) -> list[Implementation]:
    """The most urgent first, and equals as they were given. Children follow their parent."""
    if len(found) < 2:  # a reply's cost must not grow with the backlog
        return list(found)
    awaited = dependencies.awaited(tx)
    parents = families.parents(tx) if any(each.parent_id for each in found) else {}
    priorities = implementations.priorities(tx) if awaited or parents else {}
    priorities |= {each.id: each.priority for each in found}
    by_id = {each.id: each for each in found}
    from os_sdlc.workflow import order

    urgency = order.urgencies(priorities, awaited)
    return [by_id[id] for id in order.in_turn(list(by_id), urgency, parents)]


def waits_for(tx: Transaction, implementation: Implementation) -> list[int]:
    """The predecessors that are not complete, if it has not begun."""
    awaited = dependencies.waiting(tx, [implementation])
    return [each.id for each in awaited.get(implementation.id, ())]


def ahead_of(tx: Transaction, ids: Iterable[int]) -> set[int]:
    """All that must complete before these can begin, where no failure is in the way."""
    from os_sdlc.workflow import order

    return order.ahead_of(ids, dependencies.awaited(tx))


def first_in_line(tx: Transaction, ids: Iterable[int]) -> set[int]:
    """Where work would bring these nearer: what they wait for, and does not itself wait."""
    awaited = dependencies.awaited(tx)
    from os_sdlc.workflow import order

    return order.ahead_of(ids, awaited) - awaited.keys()


def due(tx: Transaction, implementation: Implementation) -> list[Node]:
    """The nodes that routing has reached, and that this machine has yet to hand out."""
    if not is_active_here(tx, implementation) or waits_for(tx, implementation):
        return []
    if is_paused(tx, implementation) and not has_a_first_question(tx, implementation):
        return []
    given = dispatches.of_visit(tx, implementation.id, implementation.visit)
    work = work_at(maps.of(tx, implementation), implementation.node)
    return [node for node in work if node.name not in given]


def is_paused(tx: Transaction, implementation: Implementation) -> bool:
    return implementation.active and (bool(implementation.paused_at) or pauses.ledger_is_paused(tx))


def is_active_here(tx: Transaction, implementation: Implementation) -> bool:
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
        each = start_what_needs_no_worker(tx, each, source, now)
        nodes = due(tx, each)
        if not stands_at_a_wait(tx, each):
            nodes = nodes[:room]
            room -= len(nodes)
        given += give(tx, each, nodes, source, now)
    return given


def start_what_needs_no_worker(
    tx: Transaction, implementation: Implementation, source: Source, now: datetime
) -> Implementation:
    """Put a first question, and start children. Return the implementation as it then stands."""
    while needs_no_worker(tx, implementation) and (nodes := due(tx, implementation)):
        if has_a_first_question(tx, implementation):
            return begin(tx, implementation, source, now)
        from os_sdlc.workflow.children import start_children

        [dispatch] = give(tx, implementation, nodes, source, now)
        start_children(tx, dispatch, source, now)
        implementation = implementations.get(tx, implementation.id)
    return implementation


def needs_no_worker(tx: Transaction, implementation: Implementation) -> bool:
    """Whether it stands where it can be moved on with no room, and by anyone."""
    if not implementation.active:
        return False
    worker = kind_of(maps.of(tx, implementation).nodes[implementation.node]).worker
    return worker == Worker.CHILDREN or has_a_first_question(tx, implementation)


def stands_at_a_wait(tx: Transaction, implementation: Implementation) -> bool:
    """If so, its work takes no room, and none of a runner's jobs."""
    return implementation.active and only_waits(
        maps.of(tx, implementation).nodes[implementation.node]
    )


def give(
    tx: Transaction,
    implementation: Implementation,
    nodes: Sequence[Node],
    source: Source,
    now: datetime,
) -> list[Dispatch]:
    if nodes and not implementation.begun:
        implementation = begin(tx, implementation, source, now)
    return [open_dispatch(tx, implementation, node, source, now) for node in nodes]


def has_a_first_question(tx: Transaction, implementation: Implementation) -> bool:
    """Beginning such a one puts its question, which needs no room and no worker."""
    return not implementation.begun and is_a_question(
        maps.of(tx, implementation), implementation.node
    )


def hand_out_if_due(
    ledger: Ledger, ids: Sequence[int], limit: int | None, source: Source, now: datetime
) -> None:
    """For the named implementations, or all. It reads first, so asking again writes nothing."""
    ready, needing_no_worker = _ready(ledger, ids, limit)
    while needing_no_worker:  # first, so that new children have their turn among the others
        with ledger.transaction() as tx:
            for id in sorted(needing_no_worker):
                start_what_needs_no_worker(tx, implementations.get(tx, id, lock=True), source, now)
        ready, needing_no_worker = _ready(ledger, ids, limit)
    if ready:
        with ledger.transaction() as tx:
            hand_out(tx, ready, source, now, limit)


def _ready(ledger: Ledger, ids: Sequence[int], limit: int | None) -> tuple[list[int], list[int]]:
    """Those with work for which there is room, and those that need no worker to move on."""
    from os_sdlc.workflow.trouble import warn_and_go_on

    with_work: list[int] = []
    without: list[int] = []
    with ledger.reading() as tx:
        room = _room(tx, limit)
        for each in unblocked(tx, queue(tx, ids)):
            with warn_and_go_on(ledger, each.id):
                if needs_no_worker(tx, each):
                    without += [each.id] if due(tx, each) else []
                elif stands_at_a_wait(tx, each):
                    with_work += [each.id] if due(tx, each) else []
                elif room > 0 and (nodes := due(tx, each)):
                    with_work.append(each.id)
                    room -= len(nodes)
    return with_work, without


def unblocked(tx: Transaction, found: Sequence[Implementation]) -> list[Implementation]:
    held = dependencies.waiting(tx, found)
    return [each for each in found if each.id not in held]


def _room(tx: Transaction, limit: int | None) -> int:
    """How many more dispatches may run. A question, a parent or a wait takes no room."""
    if limit is None:
        return sys.maxsize
    workers = (Worker.AGENT, Worker.COMMAND)
    running = (each.worker in workers and not only_waits(each) for each in dispatches.pending(tx))
    return max(0, limit - sum(running))
