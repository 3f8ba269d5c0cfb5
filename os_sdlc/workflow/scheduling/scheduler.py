"""What may be handed out, and in what order. Handing work out is what starts its deadline.

`next-step`, replies, relays and the runner all ask here. `in_turn` decides who goes first,
`unblocked` who need not wait, and `due` what a task may be given.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import dependencies, dispatches, families, maps, pauses, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.dependencies import Predecessor
from os_sdlc.model import Dispatch, Node, Source, Task, TaskState, Worker
from os_sdlc.workflow.engine.refusals import warn_and_go_on
from os_sdlc.workflow.engine.routing import begin, open_dispatch
from os_sdlc.workflow.kinds import holds_no_job, is_a_question, kind_of, work_at

Awaited = Mapping[int, Sequence[Predecessor]]  # for each task that waits


class Urgency(NamedTuple):
    """The greater goes first."""

    priority: int  # its own, or that of the most urgent one that waits for it
    chain: int  # the length of the longest line that waits behind it


def queue(tx: Transaction, ids: Sequence[int]) -> list[Task]:
    """Those named, or else all, that are active on this machine, in turn. Some may be waiting."""
    found = with_descendants(tx, ids) or tasks.active(tx)
    return in_turn(tx, [each for each in found if is_active_here(tx, each)])


def with_descendants(tx: Transaction, ids: Sequence[int]) -> list[Task]:
    """Those named, and what is active under them."""
    named = [tasks.get(tx, id) for id in dict.fromkeys(ids)]
    below = (tasks.get(tx, id) for id in families.descendants(tx, ids) if id not in ids)
    return named + [each for each in below if each.active]


def in_turn(tx: Transaction, found: Sequence[Task]) -> list[Task]:
    """The most urgent first, and equals as they were given. Children follow their parent."""
    if len(found) < 2:  # a reply's cost must not grow with the backlog
        return list(found)
    awaited = dependencies.awaited(tx)
    parents = families.parents(tx) if any(each.parent_id for each in found) else {}
    priorities = tasks.priorities(tx) if awaited or parents else {}
    priorities |= {each.id: each.priority for each in found}
    by_id = {each.id: each for each in found}
    urgency = urgencies(priorities, awaited)
    return [by_id[id] for id in _by_turn(list(by_id), urgency, parents)]


def waits_for(tx: Transaction, task: Task) -> list[int]:
    """The predecessors that are not complete, if it has not begun."""
    awaited = dependencies.waiting(tx, [task])
    return [each.id for each in awaited.get(task.id, ())]


def ahead_of(tx: Transaction, ids: Iterable[int]) -> set[int]:
    """All that must complete before these can begin, where no failure is in the way."""
    return all_ahead_of(ids, dependencies.awaited(tx))


def first_in_line(tx: Transaction, ids: Iterable[int]) -> set[int]:
    """Where work would bring these nearer: what they wait for, and does not itself wait."""
    awaited = dependencies.awaited(tx)
    return all_ahead_of(ids, awaited) - awaited.keys()


def due(tx: Transaction, task: Task) -> list[Node]:
    """The nodes that routing has reached, and that this machine has yet to hand out."""
    if not is_active_here(tx, task) or waits_for(tx, task):
        return []
    if is_paused(tx, task) and not has_a_first_question(tx, task):
        return []
    given = dispatches.of_visit(tx, task.id, task.visit)
    work = work_at(maps.of(tx, task), task.node)
    return [node for node in work if node.name not in given]


def is_paused(tx: Transaction, task: Task) -> bool:
    return task.active and (bool(task.paused_at) or pauses.ledger_is_paused(tx))


def is_active_here(tx: Transaction, task: Task) -> bool:
    return task.active and tx.location.is_home_of(task)


def hand_out(
    tx: Transaction, ids: Sequence[int], source: Source, now: datetime, limit: int | None = None
) -> list[Dispatch]:
    """Hand out what is due in these tasks, until `limit` dispatches run in all."""
    if limit is not None:
        tx.lock_ledger()  # or two callers would count the same room, and each fill it
    locked = [tasks.get(tx, id, lock=True) for id in sorted(set(ids))]
    room = _room(tx, limit)
    given: list[Dispatch] = []
    for each in in_turn(tx, locked):
        each = start_what_needs_no_worker(tx, each, source, now)
        nodes = due(tx, each)
        if not needs_no_room(tx, each):
            nodes = nodes[:room]
            room -= len(nodes)
        given += give(tx, each, nodes, source, now)
    return given


def start_what_needs_no_worker(tx: Transaction, task: Task, source: Source, now: datetime) -> Task:
    """Put a first question, and start children. Return the task as it then stands."""
    while needs_no_worker(tx, task) and (nodes := due(tx, task)):
        if has_a_first_question(tx, task):
            return begin(tx, task, source, now)
        from os_sdlc.workflow.children.start import start_children

        [dispatch] = give(tx, task, nodes, source, now)
        start_children(tx, dispatch, source, now)
        task = tasks.get(tx, task.id)
    return task


def needs_no_worker(tx: Transaction, task: Task) -> bool:
    """Whether it stands where it can be moved on with no room, and by anyone."""
    if not task.active:
        return False
    worker = kind_of(maps.of(tx, task).nodes[task.node]).worker
    return worker == Worker.CHILDREN or has_a_first_question(tx, task)


def needs_no_room(tx: Transaction, task: Task) -> bool:
    """Whether it stands at a wait or a landing, which take none of a runner's jobs."""
    return task.active and holds_no_job(maps.of(tx, task).nodes[task.node])


def give(
    tx: Transaction,
    task: Task,
    nodes: Sequence[Node],
    source: Source,
    now: datetime,
) -> list[Dispatch]:
    if nodes and not task.begun:
        task = begin(tx, task, source, now)
    return [open_dispatch(tx, task, node, source, now) for node in nodes]


def has_a_first_question(tx: Transaction, task: Task) -> bool:
    """Beginning such a one puts its question, which needs no room and no worker."""
    return not task.begun and is_a_question(maps.of(tx, task), task.node)


def hand_out_if_due(
    ledger: Ledger, ids: Sequence[int], limit: int | None, source: Source, now: datetime
) -> None:
    """For the named tasks, or all. It reads first, so asking again writes nothing."""
    ready, needing_no_worker = _ready(ledger, ids, limit)
    while needing_no_worker:  # first, so that new children have their turn among the others
        with ledger.transaction() as tx:
            for id in sorted(needing_no_worker):
                start_what_needs_no_worker(tx, tasks.get(tx, id, lock=True), source, now)
        ready, needing_no_worker = _ready(ledger, ids, limit)
    if ready:
        with ledger.transaction() as tx:
            hand_out(tx, ready, source, now, limit)


def _ready(ledger: Ledger, ids: Sequence[int], limit: int | None) -> tuple[list[int], list[int]]:
    """Those with work for which there is room, and those that need no worker to move on."""
    with_work: list[int] = []
    without: list[int] = []
    with ledger.reading() as tx:
        room = _room(tx, limit)
        for each in unblocked(tx, queue(tx, ids)):
            with warn_and_go_on(ledger, each.id):
                if needs_no_worker(tx, each):
                    without += [each.id] if due(tx, each) else []
                elif needs_no_room(tx, each):
                    with_work += [each.id] if due(tx, each) else []
                elif room > 0 and (nodes := due(tx, each)):
                    with_work.append(each.id)
                    room -= len(nodes)
    return with_work, without


def unblocked(tx: Transaction, found: Sequence[Task]) -> list[Task]:
    held = dependencies.waiting(tx, found)
    return [each for each in found if each.id not in held]


def _room(tx: Transaction, limit: int | None) -> int:
    """How many more dispatches may run. A question, a parent, a wait or a landing is free."""
    if limit is None:
        return sys.maxsize
    workers = (Worker.AGENT, Worker.COMMAND)
    running = (each.worker in workers and not holds_no_job(each) for each in dispatches.pending(tx))
    return max(0, limit - sum(running))


def urgencies(priorities: Mapping[int, int], awaited: Awaited) -> dict[int, Urgency]:
    """The urgency of each task that waits or is in `priorities`.

    Chains can be 10,000 long, so neither this nor `_reached` recurses.
    """
    found = {id: Urgency(priorities.get(id, 0), 0) for id in (*priorities, *awaited)}
    dependents_left = {id: len(behind) for id, behind in _dependents(awaited).items()}
    final = [id for id in awaited if id not in dependents_left]
    for id in final:  # it grows as we go
        priority, chain = found[id]
        for earlier, _ in awaited.get(id, ()):
            if so_far := found.get(earlier):
                found[earlier] = Urgency(
                    max(so_far.priority, priority), max(so_far.chain, chain + 1)
                )
                dependents_left[earlier] -= 1
                if not dependents_left[earlier]:
                    final.append(earlier)
    return found


def _by_turn(
    ids: Sequence[int], urgency: Mapping[int, Urgency], parents: Mapping[int, int]
) -> list[int]:
    """A child has its parent's turn. Its own urgency counts only among its siblings."""
    seen: dict[int, int] = {}

    def turn(id: int) -> list[tuple[int, int, int]]:
        priority, chain = urgency.get(id, (0, 0))
        above = turn(parents[id]) if id in parents else []
        return [*above, (-priority, -chain, seen.setdefault(id, len(seen)))]

    return sorted(ids, key=turn)


def all_ahead_of(ids: Iterable[int], awaited: Awaited) -> set[int]:
    """All that these wait for, directly or not, leaving out those of them that are stuck.

    One is stuck if a failed or cancelled task is anywhere ahead of it.
    """
    ended = (each for line in awaited.values() for each in line)
    stuck = _reached(
        {each.id for each in ended if each.state != TaskState.ACTIVE},
        _dependents(awaited),
    )
    predecessors = {id: [each.id for each in line] for id, line in awaited.items()}
    return _reached(set(ids) - stuck, predecessors)


def _dependents(awaited: Awaited) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for id, predecessors in awaited.items():
        for each in predecessors:
            found.setdefault(each.id, []).append(id)
    return found


def _reached(starts: Iterable[int], links: Mapping[int, Sequence[int]]) -> set[int]:
    """All that is one link or more away from a start."""
    reached: set[int] = set()
    to_follow = list(starts)
    while to_follow:
        new = set(links.get(to_follow.pop(), ())) - reached
        reached |= new
        to_follow += new
    return reached
