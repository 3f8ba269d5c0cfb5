"""Storing new tasks, and what they come after."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from os_sdlc.backlog.entries import is_an_id
from os_sdlc.errors import Problem
from os_sdlc.ledger import dependencies, events, families, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import EventKind, Source, Task
from os_sdlc.model.starting import NewTask
from os_sdlc.workflow.engine.routing import begin
from os_sdlc.workflow.kinds import is_a_question
from os_sdlc.workflow.scheduling import scheduler


def start(tx: Transaction, task: NewTask, key_scope: str, source: Source, now: datetime) -> Task:
    """Store it, and unless it comes after others, enter its first node."""
    start_later(tx, [task], key_scope, source, now)
    stored = tasks.get(tx, task.id)
    return stored if task.after or stored.begun else begin(tx, stored, source, now)


def start_later(
    tx: Transaction, new_tasks: Sequence[NewTask], key_scope: str, source: Source, now: datetime
) -> None:
    """Store them for the scheduler to begin. Only a question that can be put is put at once."""
    alike: dict[int, list[NewTask]] = {}
    for task in new_tasks:
        alike.setdefault(id(task.map), []).append(task)
    asking = []
    for group in alike.values():
        map = group[0].map
        tasks.add(tx, group, maps.freeze(tx, map), key_scope, now)
        events.append_to_each(
            tx, [each.id for each in group], EventKind.STARTED, source, now, map.name
        )
        asking += group if is_a_question(map, map.start) else []
    new = {task.id for task in new_tasks}
    links = {(task.id, earlier) for task in new_tasks for earlier in task.after}
    links |= {(task.id, parent) for task in new_tasks for parent in _parents_awaited(tx, task, new)}
    dependencies.add(tx, links)
    for each in scheduler.unblocked(tx, [tasks.get(tx, task.id) for task in asking]):
        begin(tx, each, source, now)


def _parents_awaited(tx: Transaction, task: NewTask, new: Collection[int]) -> Iterator[int]:
    """A child's work goes to its parent's branch. Only the parent takes it to any other base."""
    if task.parent_id or not task.place.worktree:
        return
    for earlier in tasks.with_ids(tx, [id for id in task.after if id not in new]):
        while earlier.base != task.base and (parent := families.base_owner(tx, earlier)):
            yield parent.id
            earlier = parent


def look_up(tx: Transaction, key_scope: str, names: Collection[str]) -> dict[str, int]:
    """The id of each name, be it an id or a key, that the ledger knows."""
    ids = {name: int(name) for name in names if is_an_id(name)}
    found = tasks.ids_of_keys(tx, key_scope, (name for name in names if name not in ids))
    return found | {name: id for name, id in ids.items() if tasks.find(tx, id)}


def ids_named(tx: Transaction, key_scope: str, names: Sequence[str]) -> list[int]:
    """What `--after` names."""
    found = look_up(tx, key_scope, names)
    if unknown := [name for name in names if name not in found]:
        listed = ", ".join(f"'{name}'" for name in unknown)
        message = f"--after names {listed}, which is neither an id nor a key in this repository"
        remedy = f"start that first, or see what there is: {tx.location.command('status', '--all')}"
        raise Problem("unknown_implementation", message, remedy)
    return sorted(set(found.values()))


def require_unplanned(tx: Transaction, repository: str | None, branch: str) -> None:
    """Raise if the branch is kept for a task whose worktree has yet to be made."""
    for other in tasks.active_here(tx):
        if (other.repository, other.branch) == (repository, branch):
            message = f"task {other.id} is to have the branch {branch}"
            raise Problem("branch_exists", message, "give --branch another name")


def sharers(tx: Transaction, task: Task) -> list[int]:
    """The others that may work in its directory while it does."""
    ahead = scheduler.ahead_of(tx, [task.id])
    return [
        each.id
        for each in tasks.active_here(tx)
        if each.directory == task.directory and each.id != task.id and each.id not in ahead
    ]
