"""The scheduler's work as a runner sees it: what it could start, and taking that."""

from collections.abc import Callable, Container, Sequence
from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import dispatches, maps, pauses, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import PASS, Dispatch, Map, Node, Source, Task, Worker
from os_sdlc.system.locks import is_held
from os_sdlc.workflow.kinds import kind_of, work_at
from os_sdlc.workflow.scheduling.scheduler import (
    due,
    give,
    has_a_first_question,
    is_active_here,
    needs_no_worker,
    start_what_needs_no_worker,
)
from os_sdlc.workflow.workspace.preparation import is_preparation

Takes = Callable[[Task, Node], bool]  # whether the runner would start this agent or command now


class Offer(NamedTuple):
    """What a runner could start in one task."""

    untaken: list[Dispatch]  # handed out, but nobody has started them
    due: list[Node]
    waits_for: Dispatch | None  # what somebody else has, if that is why nothing is offered

    @property
    def size(self) -> int:
        return len(self.untaken) + len(self.due)


def offer(tx: Transaction, task: Task, takes: Takes, now: datetime) -> Offer:
    if not is_active_here(tx, task):
        return Offer([], [], None)
    map = maps.of(tx, task)
    pending = dispatches.open_in(tx, task)
    handed_out = [each for each in pending if each.worker != Worker.CHILDREN]
    idle = (each for each in handed_out if each.worker != Worker.PERSON and not each.taken(now))
    untaken = [each for each in idle if takes(task, map.nodes[each.node])]
    nodes = [node for node in due(tx, task) if _is_for(takes, task, map, node)]
    if not (untaken or nodes):
        return Offer([], [], next((each for each in handed_out if each.taken(now)), None))
    if earlier := _earlier_step_still_running(tx, task):
        return Offer([], [], earlier)
    return Offer(untaken, nodes, None)


def _is_for(takes: Takes, task: Task, map: Map, node: Node) -> bool:
    """Whether the runner takes the node. Any runner can put a question, or start children."""
    if is_preparation(node.kind):  # or a runner with no agents would prepare the whole backlog
        return any(_is_for(takes, task, map, each) for each in work_at(map, node.target(PASS)))
    return kind_of(node).worker in (Worker.PERSON, Worker.CHILDREN) or takes(task, node)


def worth_asking(tx: Transaction, found: Sequence[Task], takes: Takes) -> list[Task]:
    """Without those that plainly have no offer. It makes few queries, and `offer` five for each."""
    all_paused = pauses.ledger_is_paused(tx)
    latest = dispatches.of_latest_visits(tx, [each.id for each in found if each.begun])
    pending = [each for each in latest if each.pending]
    workers = (Worker.AGENT, Worker.COMMAND)
    at_work = {each.task_id for each in pending if each.worker in workers}
    asked = {(each.task_id, each.node) for each in pending}

    def may_be_due(task: Task) -> bool:
        if all_paused or task.paused_at:
            return has_a_first_question(tx, task)
        map = maps.of(tx, task)
        work = (node for node in work_at(map, task.node) if (task.id, node.name) not in asked)
        return any(_is_for(takes, task, map, node) for node in work)

    return [each for each in found if each.id in at_work or may_be_due(each)]


def hand_out_to_runner(
    tx: Transaction,
    task_id: int,
    takes: Takes,
    admit: Callable[[Task, Sequence[Node]], Container[str]],
    now: datetime,
) -> list[Dispatch]:
    """The dispatches for the runner to claim in this transaction.

    `admit` is given the nodes that could start, and names those that the runner has room for.
    """
    task = tasks.get(tx, task_id, lock=True)
    offered = offer(tx, task, takes, now)
    if not offered.size:
        return []
    if offered.due and needs_no_worker(tx, task):
        start_what_needs_no_worker(tx, task, Source.RUNNER, now)
        return []
    nodes = maps.of(tx, task).nodes
    wanted = [*(nodes[each.node] for each in offered.untaken), *offered.due]
    admitted = admit(task, wanted)
    untaken = [each for each in offered.untaken if each.node in admitted]
    new = [node for node in offered.due if node.name in admitted]
    return untaken + give(tx, task, new, Source.RUNNER, now)


def _earlier_step_still_running(tx: Transaction, task: Task) -> Dispatch | None:
    """A dispatch that has ended, but whose process may still change the directory."""
    recent = dispatches.leading_up_to(tx, task)
    earlier = (each for each in recent if each.visit < task.visit)
    return next((each for each in earlier if each.lock_path and is_held(each.lock_path)), None)
