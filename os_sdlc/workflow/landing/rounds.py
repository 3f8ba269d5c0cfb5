"""One round of the queue, by whoever has the turn: stack a batch, check it, and move the base."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger import concerns, dispatches, events, families, gates, landings, queue, tasks
from os_sdlc.ledger.concerns import FLAKY
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.queue import Entry
from os_sdlc.model import Branch, EventKind, QueueStage, Source, Task
from os_sdlc.model.phrases import tasks_in_words
from os_sdlc.system.git import Git
from os_sdlc.system.locks import has_died
from os_sdlc.workflow.engine.refusals import is_transient
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing import order
from os_sdlc.workflow.landing.batch import Batch, Stacked
from os_sdlc.workflow.landing.blame import Finding, blame
from os_sdlc.workflow.landing.checks import Checker, Repository, TooSlow, checking
from os_sdlc.workflow.landing.examine import held_for
from os_sdlc.workflow.landing.reverted import mark_reverted
from os_sdlc.workflow.landing.turns import wait_for_turn
from os_sdlc.workflow.sweep.sleep import allow_for_sleep
from os_sdlc.worktrees import merge_in
from os_sdlc.worktrees.landing import checkouts, history
from os_sdlc.worktrees.landing.local_base import Base, Move
from os_sdlc.worktrees.landing.recovery import Journal
from os_sdlc.worktrees.landing.results import (
    Blocked,
    HookRefused,
    Landing,
    Result,
    Stopped,
    blocked_by,
)
from os_sdlc.worktrees.registry import has_a_worktree
from os_sdlc.worktrees.remote import PushRefused

MOST_ATTEMPTS = 5
# A batch is given up a little before the deadline of a task in it, which may be innocent.
_SHARE_OF_THE_DEADLINE = 0.9

Ended = Sequence[tuple[Entry, Landing]]


class Line(NamedTuple):
    """The queue of one base, as it stands."""

    abandoned: list[Entry]  # nobody waits for these any more
    called_off: list[Entry]
    free: list[Entry]  # open, and not held back by a conflict
    queued: set[int]  # the tasks of all the open entries


def line_at(git_folder: str, base: str, tx: Transaction, now: datetime) -> Line:
    entries = queue.at_base(tx, git_folder, base)
    attended = {each.id for each in gates.unended_here(tx) if not has_died(each.lock_path)}
    by_id = {each.id: each for each in tasks.with_ids(tx, [each.task_id for each in entries])}
    line, kept = Line([], [], [], set()), []
    for each in entries:
        task, is_resolving = by_id[each.task_id], each.stage == QueueStage.RESOLVING
        if not (task.active if is_resolving else each.gate_id in attended):
            line.abandoned.append(each)
        elif each.is_open and each.request.task_stood_at != (task.state, task.visit):
            line.called_off.append(each)
        else:
            kept.append(each)
    held = order.held_back(kept, order.moving_among(tx, kept, now))
    line.free.extend(each for each in kept if each.is_open and each.id not in held)
    line.queued.update(each.task_id for each in kept if each.is_open)
    return line


class _CalledOff(Stopped):
    """A task of the batch has left the queue."""


class Round:
    """`repository.git` holds the turn at `base`."""

    def __init__(self, job: Job, repository: Repository, base: Branch) -> None:
        self._job, self._repository, self._branch = job, repository, base
        self._git, self._local = repository.git, Base(repository.git.directory, base.name)

    def play(self) -> None:
        """What it raises is this job's own trouble. The others' tasks just stay in the queue."""
        self._local.finish_move(self._git)
        with self._job.slot(f"landing on {self._branch}"), ExitStack() as held:
            if self._job.should_stop():
                raise Stopped
            if self._branch.remote:
                self._repository.fetch(self._branch, self._job.should_stop)
            if not (entries := self._take_batch()):  # only now, since more came while we waited
                return
            held.callback(self._put_back, entries)
            self._let_parent_follow(entries[0], held)
            if not (tip := history.tip_of(self._git, self._branch)):
                remedy = "make that branch again, and land it again"
                raise Blocked(f"there is no branch {self._branch} to land on", remedy)
            terms, base = entries[0].request.terms, (self._branch, tip)
            checker = held.enter_context(checking(self._job, self._repository, terms, base))
            checker.seconds = self._job.read(partial(self._seconds_for, entries))
            try:
                self._land(entries, checker)
            except TooSlow:  # so that each meets its own deadline, and only the slow one fails
                self._save(
                    [each._replace(goes_alone=True) for each in entries if each.request.dispatch_id]
                )

    def _take_batch(self) -> list[Entry]:
        line = self._job.read(partial(line_at, self._git.directory, self._branch.name))
        for each in (*line.abandoned, *line.called_off):
            self._recover(each)
        for each in line.called_off:
            self._end(each, blocked_by(Stopped()))
        free = [each for each in line.free if not self._recover(each)]
        size = self._repository.settings.batch
        batch = order.next_batch(free, line.queued, self._job.gate_id, size)
        if line.abandoned:
            self._job.store(lambda tx, _: queue.remove(tx, [each.id for each in line.abandoned]))
        self._save([each._replace(stage=QueueStage.CHECKING) for each in batch])
        return batch

    def _recover(self, entry: Entry) -> bool:
        """Whoever had the turn may have died after the base moved, and before the ledger knew."""
        commit, branch = not entry.result and entry.new_commit, entry.base_branch.ref
        if not commit or not history.holds_commit(self._git, branch, commit):
            return False
        self._end(entry, _on_the_base(entry, commit), is_our_commit=True)
        if entry.request.remote:
            self._follow_the_push(commit)
        return True

    def _let_parent_follow(self, entry: Entry, held: ExitStack) -> None:
        """Children land on their parent's branch, which its worktree has checked out."""
        parent = self._job.read(lambda tx, _: families.base_owner(tx, tasks.get(tx, entry.task_id)))
        if parent and has_a_worktree(parent):
            worktree = str(parent.worktree)
            journal = Journal.of_worktree(worktree)
            lock = held.enter_context(journal.held(wait_for_turn(self._job, worktree, Stopped())))
            git = self._repository.committer(Git(worktree, [*self._git.locks, lock]))
            held.enter_context(merge_in.following_children(git, parent, journal))

    def _seconds_for(self, entries: Sequence[Entry], tx: Transaction, _: datetime) -> float | None:
        if [each.gate_id for each in entries] == [self._job.gate_id]:
            return None  # its own deadline sees to that
        ids = [each.request.dispatch_id for each in entries if each.request.dispatch_id]
        allowed = [each.allowed_seconds for each in dispatches.with_ids(tx, ids)]
        shortest = min(filter(None, allowed), default=None)
        return shortest and shortest * _SHARE_OF_THE_DEADLINE

    def _land(self, entries: Sequence[Entry], checker: Checker, prepare_each: bool = False) -> None:
        batch = Batch(self._job, self._repository, checker, self._branch, self._end)
        stacked = batch.stack(entries, prepare_each=prepare_each)

        def passes(count: int) -> bool:
            ids = [each.entry.task_id for each in stacked[:count]]
            title = f"{self._branch} with {tasks_in_words(ids)}"
            return checker.passes(stacked[count - 1].commit, title)

        if not stacked:
            return None
        has_passed = passes(len(stacked))
        if checker.latest_run(stacked[-1].commit).prepare_updated and not prepare_each:
            # A lock file belongs in the commit of the task that changed it.
            return self._land([each.entry for each in stacked], checker, prepare_each=True)
        reruns = self._repository.settings.reruns
        finding = Finding(len(stacked))
        if not has_passed:
            finding = blame(len(stacked), passes, checker.base_is_red, reruns)
        if finding.base_is_red:
            return self._stop_at_red_base(stacked, batch, checker)
        if finding.last_was_flaky and self._is_held_as_flaky(stacked[finding.passed - 1], checker):
            finding = Finding(finding.passed - 1)
        good = stacked[: finding.passed]
        if good and good[-1].is_draft:
            return self._count_attempt(good, "`prepare` failed before its commit was made")
        if good and checker.latest_run(good[-1].commit).prepare_updated and not prepare_each:
            return self._land([each.entry for each in good], checker, prepare_each=True)
        if good and not self._move_base(good, batch, checker):
            return None
        if finding.next_is_guilty:
            guilty = stacked[finding.passed]
            remedy = f"mend it in {guilty.task.directory}, and land it again"
            if guilty.entry.request.is_revert:
                remedy = "revert what needs its work too, or undo it by hand"
            run = checker.latest_run(guilty.commit)
            self._end(guilty.entry, run.as_failure(f"on top of {self._branch}", remedy))
        return None

    def _is_held_as_flaky(self, flaky: Stacked, checker: Checker) -> bool:
        """Record the concern. It is only shown, unless the settings say otherwise."""
        task, request, flake = flaky.task, flaky.entry.request, checker.flake(flaky.commit)
        if request.is_revert:
            return False
        if FLAKY in self._repository.settings.hold and not task.parent_id:
            flake = flake._replace(
                holds=True, tree=self._git("rev-parse", f"{request.tip}^{{tree}}")
            )
        self._job.store(lambda tx, _: concerns.add(tx, task.id, [flake]))
        if flake.holds:
            node = task.node if request.dispatch_id else None
            self._end(flaky.entry, held_for([flake], task.id, node, self._job.ledger.location))
        return flake.holds

    def _stop_at_red_base(self, stacked: Sequence[Stacked], batch: Batch, checker: Checker) -> None:
        """One that has passed by itself on this base mends it, and so goes first."""
        for each in stacked if stacked[1:] else ():
            if batch.has_passed_alone(each):
                return self._land([each.entry], checker)
        for each in stacked:
            self._end(each.entry, checker.blocked_by_base())
        return None

    def _move_base(self, good: Sequence[Stacked], batch: Batch, checker: Checker) -> bool:
        """Return whether they have landed."""
        branch, log = self._branch, checker.latest_run(good[-1].commit).log
        ended = [
            (each.entry, _on_the_base(each.entry, each.commit)._replace(log=log)) for each in good
        ]
        move = self._push if branch.remote else self._move_locally
        while True:
            self._save(
                [
                    each.entry._replace(new_commit=each.commit, stage=QueueStage.CHECKING)
                    for each in good
                ]
            )
            try:
                has_moved = move(good, batch, checker.base, ended)
                break
            except _CalledOff:
                return False
            except (PushRefused, HookRefused) as refusal:
                if good[1:]:  # it may be meant for only one of them
                    self._save([each.entry._replace(goes_alone=True) for each in good])
                else:
                    self._end(good[0].entry, blocked_by(refusal))
                return False
            except Problem as problem:
                if is_transient(problem):
                    continue  # saving them again waits for the ledger
                if batch.any_is_obstructed(good):
                    return False  # the next round blocks that one alone
                raise
        if not has_moved:
            self._job.say(f"{branch} has moved, so the work is put on it and checked again")
            if not self._lost_to_another_queue(checker.base):
                self._count_attempt(good, f"someone else moved {branch} under the check")
            return False
        self._job.store(partial(self._record_all, ended))  # unless a fence has committed that
        if branch.remote:
            self._follow_the_push(good[-1].commit)
        return True

    def _move_locally(self, good: Sequence[Stacked], batch: Batch, old: str, ended: Ended) -> bool:
        move = Move(self._branch.name, old, good[-1].commit, batch.users_checkouts())
        why = f"land {tasks_in_words([each.task.id for each in good])}"
        changes = history.differences(self._git, old, move.new)
        return self._local.move(self._git, move, changes, why, partial(self._fence, ended))

    def _push(self, good: Sequence[Stacked], batch: Batch, old: str, ended: Ended) -> bool:
        """No lock is held across the network, so a `cancel` counts only until the push begins."""
        git = batch.git_for_a_push(top := good[-1].commit)
        self._job.store(partial(_require_standing, ended))
        remote = self._repository.remote(str(self._branch.remote), self._job.should_stop)
        return remote.push(git, top, self._branch.name, old)

    def _lost_to_another_queue(self, old: str) -> bool:
        """Another clone's queue runs dry, so losing to it is no reason to give up."""
        landings = ("--max-count=1", "--grep=^Task: ", self._branch.ref, f"^{old}", "--")
        return bool(self._branch.remote and self._git.answer("rev-list", *landings))

    def _follow_the_push(self, commit: str) -> None:
        """Fast-forward the user's own branch, unless their commits or their work are in the way."""
        git, name = self._git, self._branch.name
        if not (old := history.tip_of(git, name)) or old == commit:
            return
        mains = self._repository.main_checkout, self._job.ledger.location.root
        try:
            if not git.is_ancestor(old, commit):
                raise Blocked("it has commits of its own", "")
            move = Move(name, old, commit, checkouts.checkouts_of(git, name, mains))
            changes = history.differences(git, old, commit)
            self._local.move(git, move, changes, f"follow {self._branch}", nullcontext)
        except Problem as problem:
            self._job.say(f"your {name} does not follow {self._branch}: {problem.message}")

    @contextmanager
    def _fence(self, ended: Ended) -> Iterator[None]:
        """The base moves while its tasks are locked: a `cancel` comes wholly before, or after."""
        ledger = self._job.ledger
        now = ledger.now()
        allow_for_sleep(ledger, now)
        with ledger.transaction() as tx:
            _require_standing(ended, tx, now)
            yield
            self._record_all(ended, tx, now)

    def _record_all(self, ended: Ended, tx: Transaction, now: datetime) -> None:
        for entry, landing in sorted(ended, key=lambda each: each[0].task_id):
            _record(entry, landing, True, tx, now)
        queue.forget_red_base(tx, self._git.directory, str(self._branch))

    def _count_attempt(self, stacked: Sequence[Stacked], what_happened: str) -> None:
        entries = [each.entry._replace(attempts=each.entry.attempts + 1) for each in stacked]
        self._save(entries)
        for each in entries:
            if each.attempts >= MOST_ATTEMPTS:
                detail = f"{what_happened}, {MOST_ATTEMPTS} times in a row"
                self._end(each, Landing(Result.BLOCKED, detail, "land it again when that is over"))

    def _put_back(self, entries: Sequence[Entry]) -> None:
        ids = [each.id for each in entries]
        self._job.store(lambda tx, _: queue.wait_again(tx, ids))

    def _save(self, entries: Sequence[Entry]) -> None:
        if entries:
            self._job.store(lambda tx, _: [queue.save_if_open(tx, each) for each in entries])

    def _end(self, entry: Entry, landing: Landing, is_our_commit: bool = False) -> None:
        self._job.store(partial(_record, entry, landing, is_our_commit))


def _require_standing(ended: Ended, tx: Transaction, now: datetime) -> None:
    for entry in sorted((entry for entry, _ in ended), key=lambda each: each.task_id):
        if not _still_stands(tx, entry, now):
            raise _CalledOff


def _still_stands(tx: Transaction, entry: Entry, now: datetime) -> bool:
    task, request = tasks.get(tx, entry.task_id, lock=True), entry.request
    dispatch = dispatches.get(tx, request.dispatch_id) if request.dispatch_id else None
    if dispatch and (not dispatch.pending or dispatch.overdue(now)):
        return False
    return (task.state, task.visit) == request.task_stood_at and queue.is_open(tx, entry.id)


def _on_the_base(entry: Entry, commit: str) -> Landing:
    if entry.request.is_revert:
        detail = f"it is undone on {entry.base_branch}, by {commit[:12]}"
        return Landing(Result.REVERTED, detail, commit=commit)
    detail = f"it is on {entry.base_branch}, as {commit[:12]}"
    return Landing(Result.LANDED, detail, commit=commit)


def _record(
    entry: Entry, landing: Landing, is_our_commit: bool, tx: Transaction, now: datetime
) -> None:
    """Store the result for whoever waits for it. Doing so twice changes nothing."""
    task, source = tasks.get(tx, entry.task_id, lock=True), Source(entry.request.source)
    if queue.save_if_open(tx, entry._replace(stage=QueueStage.ENDED, result=landing._asdict())):
        queue.stop_resolving(tx, task.id)
    if entry.request.is_revert:
        if landing.result == Result.REVERTED:
            mark_reverted(tx, task, landing.detail, source, now)
    elif landing.is_done:
        has_all_its_work = is_our_commit or landing.result == Result.NOTHING
        mark_landed(tx, task, landing, entry.request.tip if has_all_its_work else None, source, now)


def mark_landed(
    tx: Transaction, task: Task, landing: Landing, tip: str | None, source: Source, now: datetime
) -> None:
    """For a locked task. A map may go on after its landing, and land more."""
    if not task.landed_at or landing.commit not in (None, task.landed_commit):
        landings.set_landed(tx, task.id, landing.commit, tip, now)
        tasks.clear_needs_attention(tx, task.id)
        events.append(tx, task, EventKind.LANDED, source, now, landing.detail)
