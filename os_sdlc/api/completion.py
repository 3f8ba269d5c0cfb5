"""What a shell may complete a word with. Each gets the id that is already on the line, or 0."""

from collections.abc import Callable

from os_sdlc.api.context import Context
from os_sdlc.api.maps import named_maps
from os_sdlc.ledger import dispatches, follow_ups, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.families import latest_children
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Task, TaskState, Worker
from os_sdlc.system.git import git_or_nothing
from os_sdlc.workflow.kinds import allowed_verdicts
from os_sdlc.workflow.steering.answer import question_of
from os_sdlc.workflow.steps.work_summary import landing_of

Choices = list[tuple[object, str]]  # each with a few words about it


def choices(context: Context, what: str, id: int) -> Choices:
    if what == "maps":
        return [(name, "") for name in named_maps(context)]
    if what == "states":
        return [(name, "") for name in tasks.STATES]
    if what == "report formats":
        return [("text", ""), ("markdown", "")]
    if what == "splits":
        return [("model", "by host and model")]
    if what == "branches":
        listing = ("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        return [(name, "") for name in git_or_nothing(context.directory, *listing).splitlines()]
    with context.opened() as (ledger, _), ledger.reading() as tx:
        return _FROM_THE_LEDGER[what](tx, id)


def _open_for(*workers: Worker) -> Callable[[Transaction, int], Choices]:
    return lambda tx, _: [
        (each.id, each.node) for each in dispatches.pending(tx) if each.worker in workers
    ]


def _tasks(tx: Transaction, id: int) -> Choices:
    shown = _lately(tx)
    families = latest_children(tx, [each.id for each in shown]).values()
    failed = [id for own in families for id, state in own if state == TaskState.FAILED]
    return [(each.id, _about(each)) for each in shown + tasks.with_ids(tx, failed)]


def _about(task: Task) -> str:
    part = f", part of {task.parent_id}" if task.parent_id else ""
    return f"{task.state}{part}: {task.text}"


def _lately(tx: Transaction) -> list[Task]:
    return tasks.active(tx) + tasks.finished(tx, 20, children=False)


def _predecessors(tx: Transaction, id: int) -> Choices:
    shown = [each for each in _lately(tx) if not each.parent_id]  # a child's key is its list's own
    return [(name, each.text) for each in shown for name in (each.id, each.key) if name]


def _ready_to_land(tx: Transaction, id: int) -> Choices:
    unlanded = tasks.matching(tx, tasks.Search("unlanded"))
    return [(each.id, each.text) for each in unlanded if landing_of(tx.location, each)]


def _landed(tx: Transaction, id: int) -> Choices:
    return [
        (each.id, each.text) for each in _lately(tx) if each.landed_commit and not each.reverted_at
    ]


def _verdicts(tx: Transaction, id: int) -> Choices:
    node = node_of(tx, dispatch := dispatches.get(tx, id))
    names = node.verdicts if dispatch.worker == Worker.PERSON else allowed_verdicts(node)
    return [(name, node.edges.get(name, "")) for name in names]


def _asking(tx: Transaction, id: int) -> Choices:
    questions = (each for each in dispatches.pending(tx) if each.worker == Worker.PERSON)
    asking = (tasks.get(tx, each.task_id) for each in questions)
    return [(each.id, each.text) for each in asking]


def _nodes(tx: Transaction, id: int) -> Choices:
    return [(node.name, node.kind) for node in maps.of(tx, tasks.get(tx, id)).routable_nodes]


_FROM_THE_LEDGER: dict[str, Callable[[Transaction, int], Choices]] = {
    "tasks": _tasks,
    "predecessors": _predecessors,
    "ready to land": _ready_to_land,
    "landed": _landed,
    "follow-ups": lambda tx, _: [(each.id, each.text) for each in follow_ups.not_started(tx)],
    "dispatches": _open_for(*Worker),
    "agent dispatches": _open_for(Worker.AGENT),
    "command dispatches": _open_for(Worker.COMMAND),
    "runnable dispatches": _open_for(Worker.AGENT, Worker.COMMAND),
    "questions": _open_for(Worker.PERSON),
    "asking": _asking,
    "verdicts": _verdicts,
    "answers": lambda tx, id: _verdicts(tx, question_of(tx, id).id),
    "nodes": _nodes,
}
