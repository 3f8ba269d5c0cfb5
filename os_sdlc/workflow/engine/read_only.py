"""Seeing what a read-only step, such as a review, does to its worktree.

Both looks are taken while its task is locked, so that no other step's work is put down to this one.
"""

import os
from contextlib import suppress

from os_sdlc.errors import Problem
from os_sdlc.hosts.permissions import REVIEWER, ROLES
from os_sdlc.ledger import concerns, dispatches, families, maps, tasks
from os_sdlc.ledger.concerns import ReadOnlyStep
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Json, Map, Node, Task
from os_sdlc.system.git import Git
from os_sdlc.workflow.kinds import kind_of, work_at
from os_sdlc.worktrees.byproducts import add_byproducts, digest_of
from os_sdlc.worktrees.commit import uncommitted_work


def is_read_only(node: Node) -> bool:
    return node.agent in ROLES and not ROLES[str(node.agent)].edits


def watch(tx: Transaction, task: Task, node: Node, dispatch: Dispatch) -> None:
    owner = families.worktree_owner(tx, task)
    if not (is_read_only(node) and owner and owner.worktree):
        return
    files = None
    if tx.location.is_home_of(owner) and _works_alone(task, owner, maps.of(tx, task), node):
        with suppress(Problem, OSError):  # the step itself will say that its worktree is lost
            git = Git(owner.worktree)
            # With what is committed, or an edit that takes that work back would look like none.
            start = owner.start_commit or "HEAD"
            paths = git.entries("diff-tree", "-r", "--name-only", start, "HEAD", "--")
            paths += (each.path for each in uncommitted_work(git))
            digests = {path: digest_of(owner.worktree, path) for path in paths}
            files = {"commit": git("rev-parse", "HEAD"), "changed": digests}
    concerns.watch_step(tx, dispatch.id, owner.id, node.agent == REVIEWER, files)


def _works_alone(task: Task, owner: Task, map: Map, node: Node) -> bool:
    """Others may be editing the same worktree: a node's other branches, or a parent's children."""
    beside = work_at(map, node.routing_name)
    only_look = (
        is_read_only(each) or kind_of(each).runs_a_check(each, map.vars) for each in beside
    )
    return all(only_look) and (owner.id == task.id or not task.key)


def note_edits(tx: Transaction, dispatch: Dispatch, owner_id: int, before: Json) -> None:
    """For a step that has ended. The new files that it left become by-products."""
    owner, edited = tasks.get(tx, owner_id), {}
    if tx.location.is_home_of(owner) and (dispatch.started_at or _has_run(tx, dispatch)):
        with suppress(Problem, OSError):
            edited = _edits_since(before, str(owner.worktree))
    concerns.set_edited(tx, dispatch.id, edited)


def _has_run(tx: Transaction, dispatch: Dispatch) -> bool:
    """An agent may settle a dispatch that it never claimed."""
    return dispatches.get(tx, dispatch.id).reason is None


def _edits_since(before: Json, worktree: str) -> dict[str, str | None]:
    git, known = Git(worktree), before["changed"]
    work = uncommitted_work(git)
    paths = {each.path for each in work}
    if git("rev-parse", "HEAD") != before["commit"]:
        paths.update(git.entries("diff-tree", "-r", "--name-only", before["commit"], "HEAD", "--"))
    if left := {each.path for each in work if each.state == "??"}.difference(known):
        with suppress(OSError):  # from a sandbox that can't write there, they count as edits
            add_byproducts(worktree, left)
            paths -= left
    edited = {path: was for path, was in known.items() if digest_of(worktree, path) != was}
    return edited | dict.fromkeys(paths.difference(known))


def unseen_edits(tx: Transaction, task: Task) -> list[ReadOnlyStep]:
    """The steps that edited its work, or its children's, with no review after them."""
    landed = (each.id for each in families.below(tx, task) if each.landed_at)
    steps = concerns.read_only_steps(tx, [task.id, *landed])

    def saw(review: ReadOnlyStep, step: ReadOnlyStep) -> bool:
        if not (review.is_review and review.has_completed):
            return False
        began, ended = (dispatches.get(tx, each.dispatch_id) for each in (review, step))
        is_beside = (began.task_id, began.visit) == (ended.task_id, ended.visit)
        return began.id > ended.id and not is_beside and review.owner_id in (task.id, step.owner_id)

    return [step for step in steps if step.edited and not any(saw(each, step) for each in steps)]


def is_undone(worktree: str, path: str, digest_before: str | None, is_changed: bool) -> bool:
    """Whether a file that such a step edited is as it was. `is_changed`: by the task, now."""
    if digest_before is None:
        return not is_changed
    return os.path.isdir(worktree) and digest_of(worktree, path) == digest_before
