"""The scheduler's work as a runner sees it: what it could start, and taking that."""

from collections.abc import Callable, Container
from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import dispatches, implementations, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import PASS, Dispatch, Implementation, Map, Node, Source, Worker
from os_sdlc.system.locks import is_held
from os_sdlc.workflow.advancing import begin
from os_sdlc.workflow.kinds import is_preparation, kind_of, work_at
from os_sdlc.workflow.scheduler import due, give, has_a_first_question, is_active_here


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
    if not is_active_here(tx, implementation):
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
    if offered.due and has_a_first_question(tx, implementation):
        begin(tx, implementation, Source.RUNNER, now)
        return []
    room = make_room(offered.size)
    untaken = offered.untaken[:room]
    nodes = offered.due[: room - len(untaken)]
    return untaken + give(tx, implementation, nodes, Source.RUNNER, now)


def _earlier_step_still_running(tx: Transaction, implementation: Implementation) -> Dispatch | None:
    """A dispatch that has ended, but whose process may still change the directory."""
    recent = dispatches.leading_up_to(tx, implementation)
    earlier = (each for each in recent if each.visit < implementation.visit)
    return next((each for each in earlier if each.lock_path and is_held(each.lock_path)), None)
