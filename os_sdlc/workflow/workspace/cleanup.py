"""Removing what finished tasks no longer need: worktrees, landed branches and old logs.

A worktree that is in use, or holds unsaved work, stays.
"""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime, timedelta
from glob import escape, glob
from typing import NamedTuple

from os_sdlc.errors import Problem, as_problem
from os_sdlc.hosts.records import TurnState
from os_sdlc.hosts.transcripts import probe
from os_sdlc.ledger import bindings, dispatches, events, families, gates, landings, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, EventKind, Source, Task, TaskState, Worker
from os_sdlc.system.checkouts import git_folder, is_within
from os_sdlc.system.git import Git
from os_sdlc.system.locks import discard, is_held
from os_sdlc.text import quoted
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.worktrees import registry
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.recovery import Journal
from os_sdlc.worktrees.registry import is_connected, remove
from os_sdlc.worktrees.unsaved import unsaved_work

IN_USE, UNSAVED = "in_use", "uncommitted_work"
# A killed agent's turn never ends, so one that has been silent this long counts as gone.
_SILENCE = timedelta(minutes=10)


class Obstacle(NamedTuple):
    task_id: int
    code: str
    message: str
    remedy: str


class NotReleased(Problem):
    def __init__(self, obstacles: list[Obstacle], force_command: str) -> None:
        in_use = any(each.code == IN_USE for each in obstacles)
        self.obstacles = obstacles
        self._or_else = "" if in_use else f"\nOr discard that work: {force_command}"
        super().__init__(
            IN_USE if in_use else UNSAVED,
            "nothing was released: " + "; ".join(each.message for each in obstacles),
            "\n".join(dict.fromkeys(each.remedy for each in obstacles)),
        )

    def __str__(self) -> str:
        lines = (f"\n{each.message}\n  fix: {each.remedy}" for each in self.obstacles)
        return f"nothing was released:{''.join(lines)}{self._or_else}"

    def as_json(self) -> dict[str, object]:
        obstacles = [
            {"implementation_id": id, "code": code, "message": message, "remedy": remedy}
            for id, code, message, remedy in self.obstacles
        ]
        return {**super().as_json(), "obstacles": obstacles}


def release(
    ledger: Ledger, named: list[Task], source: Source, now: datetime, *, force: bool
) -> dict[int, list[str]]:
    """Remove the worktrees, and keep the branches. For each one removed, say what was discarded."""
    with ledger.reading() as tx:
        for each in named:
            require_here(tx, each)
        made = (each for each in named if not each.lacks_its_worktree)
        present = [(each, top) for each in made if (top := each.worktree) and os.path.exists(top)]
        obstacles = [found for each, top in present for found in _in_use(tx, each, top, now)]
    unsaved = {each.id: list(_unsaved(each, top)) for each, top in present}
    if not force:
        obstacles += [found for own in unsaved.values() for found in own]
    if obstacles:
        ids = [each.id for each in named]
        raise NotReleased(obstacles, ledger.location.command("release", *ids, "--force"))
    discarded = {id: [each.message for each in own] for id, own in unsaved.items()}
    for each, _ in present:
        detail = "; ".join(f"discarded: {message}" for message in discarded[each.id])
        take_away(ledger, each, source, now, detail)
    return discarded


def obstacles_to(ledger: Ledger, task: Task, now: datetime) -> list[Obstacle]:
    worktree = str(task.worktree)
    with ledger.reading() as tx:
        in_use = list(_in_use(tx, task, worktree, now))
    return [*in_use, *_unsaved(task, worktree)]


def take_away(ledger: Ledger, task: Task, source: Source, now: datetime, detail: str = "") -> None:
    worktree = str(task.worktree)
    remove(worktree, connected=is_connected(worktree, task.repository))
    with ledger.transaction() as tx:
        if task.state == TaskState.COMPLETE:
            tasks.clear_needs_attention(tx, task.id)
        events.append(tx, task, EventKind.RELEASED, source, now, detail)


def _unsaved(task: Task, worktree: str) -> Iterator[Obstacle]:
    if not is_connected(worktree, task.repository):
        message = f"{worktree} is no longer a git worktree, so its files may be unsaved"
        yield Obstacle(task.id, UNSAVED, message, registry.move_aside(worktree))
        return
    for found in unsaved_work(worktree, task.id):
        yield Obstacle(task.id, UNSAVED, *found)


def _in_use(tx: Transaction, task: Task, worktree: str, now: datetime) -> Iterator[Obstacle]:
    def obstacle(message: str, remedy: str) -> Obstacle:
        return Obstacle(task.id, IN_USE, f"{message} in {worktree}", remedy)

    command = tx.location.command
    for other in tasks.active_here(tx):
        if is_within(other.directory, worktree):
            remedy = f"wait for it, or: {command('cancel', other.id)}"
            yield obstacle(f"task {other.id} is still active", remedy)
    for gate in gates.unended_here(tx):
        if is_within(gate.checkout, worktree) and is_held(gate.lock_path):
            yield obstacle(f"gate {gate.id} still runs", command("gate", "--wait", gate.id))
    for dispatch in dispatches.history(tx, task.id):
        if dispatch.worker == Worker.AGENT and dispatch.lock_path and is_held(dispatch.lock_path):
            remedy = "give its runner a moment, and run this again"
            yield obstacle(f"the agent of dispatch {dispatch.id} still runs", remedy)
        elif _transcript_shows_work(tx, dispatch, now):
            remedy = "stop that agent in its host, or wait until it has been silent for 10 minutes"
            yield obstacle(f"the agent of dispatch {dispatch.id} may still run", remedy)
    if os.path.exists(os.path.join(git_folder(worktree), "locked")):
        remedy = f"git -C {quoted(worktree)} worktree unlock ."
        yield obstacle("someone ran `git worktree lock`", remedy)


def _transcript_shows_work(tx: Transaction, dispatch: Dispatch, now: datetime) -> bool:
    """Whether an orchestrator's agent, which we can't stop, works past its dispatch's end."""
    if dispatch.is_supervised or not dispatch.may_still_work:
        return False
    turn = probe(bindings.get(tx, dispatch.id).transcript or "")
    return turn.state == TurnState.IN_PROGRESS and now - (turn.at or now) < _SILENCE


class Pruned(NamedTuple):
    task_id: int
    worktree: str | None = None
    branch: str | None = None
    logs: tuple[str, ...] = ()
    kept: str | None = None  # why its worktree or its branch stays


class _Kept(Exception):
    pass


class Pruner(NamedTuple):
    ledger: Ledger
    source: Source
    now: datetime
    dry_run: bool

    def prune(self, logs_before: datetime) -> list[Pruned]:
        """Each finished task of this machine that has anything to remove, or that must keep it."""
        with self.ledger.reading() as tx:
            here = filter(tx.location.is_home_of, tasks.finished(tx, None))
            finished = sorted(here, key=lambda each: each.id)
            old = [each for each in finished if (each.finished_at or self.now) <= logs_before]
            logs = _logs(tx, {each.id for each in old})
        results = []
        # Children go first, since their parent's branch is what shows that they have landed.
        for task in sorted(finished, key=lambda each: -each.id if each.parent_id else 0):
            pruned = self._prune_work(task)._replace(logs=tuple(logs.get(task.id, ())))
            for log in () if self.dry_run else pruned.logs:
                discard(log)
            results += [pruned] if pruned != Pruned(task.id) else []
        return sorted(results)

    def _prune_work(self, task: Task) -> Pruned:
        pruned, git = Pruned(task.id), Git(task.repository or self.ledger.location.root)
        if not (task.landed_at and task.branch and task.worktree) or task.lacks_its_worktree:
            return pruned
        present = os.path.exists(task.worktree)
        has_journal = present and not self.dry_run and is_connected(task.worktree, task.repository)
        try:
            with Journal.of_worktree(task.worktree).held(_busy) if has_journal else nullcontext():
                tip = history.tip_of(git, task.branch)
                if tip or present:
                    _require_landed(git, self._with_its_base_today(git, task), tip)
                if present:
                    self._release(task)
                    pruned = pruned._replace(worktree=task.worktree)
            if tip:
                self._delete_branch(git, task, tip)
                pruned = pruned._replace(branch=task.branch)
        except _Kept as why:
            return pruned._replace(kept=str(why))
        except (Problem, OSError) as error:
            return pruned._replace(kept=as_problem(error).message)
        return pruned

    def _with_its_base_today(self, git: Git, task: Task) -> Task:
        """Once its parent's branch is pruned, a child's work is in the parent's landing."""
        with self.ledger.reading() as tx:
            above = [each for each in families.ancestors(tx, task) if each.base]
        for parent in above:
            if task.base and history.tip_of(git, task.base_branch):
                break
            commit, tip = task.landed_commit, parent.landed_tip
            if commit and tip and history.holds_commit(git, tip, commit):
                commit = parent.landed_commit or commit
            task = task._replace(base=parent.base, remote=parent.remote, landed_commit=commit)
        return task

    def _release(self, task: Task) -> None:
        if obstacles := obstacles_to(self.ledger, task, self.now):
            raise _Kept("; ".join(each.message for each in obstacles))
        if not self.dry_run:
            take_away(self.ledger, task, self.source, self.now)

    def _delete_branch(self, git: Git, task: Task, tip: str) -> None:
        branch = str(task.branch)
        for each in registry.listed(git.directory):
            is_its_own = os.path.realpath(each.path) == os.path.realpath(str(task.worktree))
            if each.branch == branch and not is_its_own:
                raise _Kept(f"{branch} is checked out in {each.path}")
        with self.ledger.reading() as tx:
            # A child that has not landed by now never will.
            below = families.descendants(tx, [task.id])
            if needing := [id for id in landings.needing_branch_of(tx, task) if id not in below]:
                raise _Kept(f"task {needing[0]} has not landed, and needs {branch}")
        if self.dry_run:
            return
        registry.forget_deleted(git.directory, branch)
        if history.tip_of(git, branch) != tip:
            raise _Kept(f"{branch} has just moved")
        git("branch", "--delete", "--force", branch)  # git refuses one that is being rebased
        with self.ledger.transaction() as tx:
            events.append(tx, task, EventKind.PRUNED, self.source, self.now, f"{branch}, at {tip}")


def _busy(*_: object) -> None:
    raise _Kept("a landing or a dependent is at work in its worktree")


def _require_landed(git: Git, task: Task, tip: str) -> None:
    base = task.base and history.tip_of(git, task.base_branch)
    if not base:
        raise _Kept(f"its base, {task.base_branch}, is gone")
    if task.landed_commit and not history.holds_change(git, base, task.landed_commit):
        raise _Kept(f"{task.base_branch} no longer has its landing")
    if (
        tip
        and tip != task.landed_tip
        and not git.is_ancestor(tip, base)
        and not _adds_nothing(git, tip, base)
    ):
        raise _Kept(f"{task.branch} has commits that {task.base_branch} lacks")


def _adds_nothing(git: Git, tip: str, base: str) -> bool:
    """Such as the branch of a task that changed nothing, which only merged its predecessors."""
    unlanded = (tip, f"^{base}")
    if git("rev-list", "--no-merges", "--max-count=1", *unlanded):
        return False
    return not git("log", "--cc", "--format=", *unlanded).strip()  # edits made in a merge


def _logs(tx: Transaction, ids: set[int]) -> dict[int, list[str]]:
    """Those that are still there, and that nothing writes to."""
    found: dict[int, list[str]] = {}
    for id, log, lock in sorted(landings.prunable_logs(tx), key=lambda each: each[:2]):
        if id in ids and os.path.exists(log) and not (lock and is_held(lock)):
            of_each_run = sorted(glob(f"{escape(log.removesuffix('.log'))}-run-*.log"))
            found.setdefault(id, []).extend([log, *of_each_run])
    return found
