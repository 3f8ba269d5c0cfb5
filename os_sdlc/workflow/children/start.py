"""Starting the children of a dispatch, or taking up those that an earlier visit left."""

import os
from collections.abc import Sequence
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.ledger import dependencies, dispatches, events, families, handoffs, maps, tasks
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.ledger.folders import is_elsewhere
from os_sdlc.model import (
    PASS,
    Activity,
    Dispatch,
    EventKind,
    Map,
    Node,
    Place,
    Reason,
    Source,
    State,
    Task,
    TaskState,
    Worker,
    failure,
)
from os_sdlc.model.phrases import tasks_in_words
from os_sdlc.model.starting import Entry, NewTask
from os_sdlc.text import one_line
from os_sdlc.workflow.children.join import join_if_ready
from os_sdlc.workflow.engine.callers import Caller
from os_sdlc.workflow.engine.settle import settle
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.steering import control, resume
from os_sdlc.workflow.workspace.preparation import is_preparation, with_preparation


def start_children(tx: Transaction, dispatch: Dispatch, source: Source, now: datetime) -> None:
    """It is all in the transaction that hands the dispatch out, so no child starts twice."""
    dispatches.save_if_pending(tx, dispatch._replace(activity=Activity.WORKING, started_at=now))
    visit = _Visit(tx, dispatch, source, now)
    try:
        entries = visit.entries()
        visit.require_a_branch()
    except Problem as problem:
        outcome = failure(Reason.AGENT_ERROR, one_line(problem.message), _with_remedy(problem))
        settle(tx, dispatch, outcome, source, now)
        return
    if ids := visit.start(entries):
        events.append(tx, dispatch, EventKind.AWAITING, source, now, tasks_in_words(ids))
    join_if_ready(tx, dispatch.id, source, now)  # there may be nothing left to do


def _with_remedy(problem: Problem) -> str:
    return f"{problem.message}\n  fix: {problem.remedy}"


def _was_work(dispatch: Dispatch) -> bool:
    untried = dispatch.reason in (Reason.CANCELLED, Reason.MAX_VISITS_EXCEEDED)
    is_a_step = dispatch.worker != Worker.PERSON and not is_preparation(dispatch.kind)
    return is_a_step and bool(dispatch.started_at or not untried)


class _Visit:
    """One visit to a node whose work children do."""

    def __init__(self, tx: Transaction, dispatch: Dispatch, source: Source, now: datetime) -> None:
        self._tx, self._dispatch, self._source, self._now = tx, dispatch, source, now
        self._parent = tasks.get(tx, dispatch.task_id)
        self._map = maps.of(tx, self._parent)
        self._node: Node = self._map.nodes[dispatch.node]
        self._kind = kind_of(self._node)
        self._owner = families.worktree_owner(tx, self._parent)
        self._history = [
            each for each in dispatches.history(tx, self._parent.id) if each.id < dispatch.id
        ]

    def entries(self) -> list[Entry]:
        """The children's tasks. With no list, there is one child, with the parent's own task."""
        if not (source := self._kind.source(self._node)):
            return [Entry(0, self._parent.text)]
        written = [d for d in self._history if d.node == source and d.state == State.COMPLETE]
        handoff = handoffs.get(self._tx, written[-1].id).content if written else None
        message = f"the handoff of {source} has no block marked `tasks`"
        try:
            if (entries := self._kind.tasks_in(handoff or "")) is not None:
                # As they will be stored, so that a later visit knows them again.
                return [each._replace(text=storable(each.text)) for each in entries]
        except Problem as problem:
            message = f"the tasks that {source} handed off can't be read: {problem.message}"
        stop = self._map.nodes[source].routing_name
        again = self._tx.location.command("resume", self._parent.id, "--at", stop)
        raise Problem("invalid_tasks", message, f"have the list written again: {again}")

    def require_a_branch(self) -> None:
        if self._kind.gives_worktrees(self._node) and not self._owner:
            message = "its children land on its branch, and it has left its worktree"
            where = self._parent.worktree
            back = where and self._tx.location.command("resume", self._parent.id, "--dir", where)
            raise Problem("no_worktree", message, back or "start the task again")

    def start(self, entries: Sequence[Entry]) -> list[int]:
        """Return the children's ids."""
        tx = self._tx
        earlier = families.earlier_children(tx, self._dispatch)
        alike = {(each.key or "", each.text): each for each in self._still_wanted(earlier)}
        kept = {
            each.key: alike[each.key, each.text]
            for each in entries
            if (each.key, each.text) in alike
        }
        new = [each for each in entries if each.key not in kept]
        ids = dict(zip((each.key for each in new), self._reserve(len(new)), strict=True))
        ids |= {key: child.id for key, child in kept.items()}
        left_over = [each.id for each in earlier if each.id not in ids.values()]
        control.cancel_each(tx, left_over, "its parent began anew", self._source, self._now)
        self._add(new, ids)
        for entry in entries:
            if entry.key not in kept or not kept[entry.key].begun:
                self._set_predecessors(ids[entry.key], {ids[name] for name, _ in entry.after or ()})
        for child in sorted(kept.values()):
            self._adopt(child)
        return sorted(ids.values())

    def _still_wanted(self, earlier: Sequence[Task]) -> Sequence[Task]:
        """Listed tasks may reuse any earlier child. A lone child is reused only after `resume`, or
        if this node was the last work and did not pass.
        """
        if self._kind.source(self._node):
            return earlier
        work = list(filter(_was_work, self._history))
        unfinished = work and work[-1].node == self._node.name and work[-1].verdict != PASS
        first = self._map.nodes[self._map.start]
        preparation = first.name if is_preparation(first.kind) else ""
        resumed = events.was_resumed_at(self._tx, self._dispatch, preparation)
        return earlier[-1:] if unfinished or resumed else []

    def _reserve(self, count: int) -> Sequence[int]:
        return tasks.reserve_ids(self._tx, count) if count else []

    def _add(self, entries: Sequence[Entry], ids: dict[str, int]) -> None:
        if not entries:
            return
        tx, map = self._tx, self._childs_map()
        new_tasks = [self._new_task(ids[each.key], each, map) for each in entries]
        key_scope = f"dispatch {self._dispatch.id}"  # keys apply only within the list
        tasks.add(tx, new_tasks, maps.freeze(tx, map), key_scope, self._now)
        detail = f"{map.name}, as a child of {self._parent.id}"
        new_ids = [each.id for each in new_tasks]
        events.append_to_each(tx, new_ids, EventKind.STARTED, self._source, self._now, detail)

    def _childs_map(self) -> Map:
        map = self._map.submaps[self._node.name]
        if not (self._owner and self._kind.gives_worktrees(self._node)):
            return map
        if not map.prepare:
            owners = maps.of(self._tx, self._owner)
            map = map._replace(
                prepare=owners.prepare, prepare_is_a_setting=owners.prepare_is_a_setting
            )
        return with_preparation(map)

    def _new_task(self, id: int, entry: Entry, map: Map) -> NewTask:
        from os_sdlc.worktrees import create

        task = NewTask(
            id,
            entry.text,
            map,
            self._shared_place(),
            entry.key or None,
            entry.priority or 0,
            after=(),
            parent_id=self._parent.id,
            parent_dispatch_id=self._dispatch.id,
        )
        if not ((owner := self._owner) and self._kind.gives_worktrees(self._node)):
            return task
        top = str(owner.worktree)
        subfolder = os.path.relpath(owner.directory, top)
        # Beside the owner's: an agent's step may start children, and reads no settings.
        folder = os.path.dirname(top) if is_elsewhere(top) else None
        worktree = self._tx.location.worktree_for(id, folder)
        place = create.planned_place(worktree, id, entry.text, top, subfolder)
        place = place._replace(repository=owner.repository)
        return task._replace(place=place, base=owner.branch, start_ref=owner.branch)

    def _shared_place(self) -> Place:
        parent = self._parent
        return Place(parent.directory, None, parent.repository, None, parent.checkout)

    def _set_predecessors(self, id: int, after: set[int]) -> None:
        before = set(dependencies.predecessor_ids(self._tx, id))
        dependencies.drop(self._tx, id, before - after)
        dependencies.add(self._tx, [(id, each) for each in after - before])

    def _adopt(self, child: Task) -> None:
        tx = self._tx
        child = tasks.get(tx, child.id, lock=True)
        families.adopt(tx, child.id, self._dispatch)
        if child.state in (TaskState.FAILED, TaskState.CANCELLED):
            moved = not child.worktree and child.directory != self._parent.directory
            request = resume.Request(place=self._shared_place() if moved else None)
            resume.resume_task(tx, Caller(self._source), child.id, request, self._now)
