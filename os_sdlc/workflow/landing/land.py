"""Landing tasks: what may land, taking its work to the queue, and what follows in its worktree."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem, as_problem
from os_sdlc.forges.protocol import PullRequestState
from os_sdlc.ledger import dependencies, events, families, landings, maps, tasks
from os_sdlc.ledger.concerns import Found
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.landings import Attempt
from os_sdlc.ledger.location import Location
from os_sdlc.ledger.queue import Request, Terms
from os_sdlc.model import PASS, Branch, Cause, Dispatch, EventKind, Task, TaskState
from os_sdlc.system.git import Git
from os_sdlc.text import quoted
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.kinds.base import Job, Script
from os_sdlc.workflow.landing import messages
from os_sdlc.workflow.landing.checks import Repository, repository_of, terms_of
from os_sdlc.workflow.landing.examine import Examination, held_for
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.workflow.landing.reverted import notice_reverts
from os_sdlc.workflow.landing.rounds import mark_landed
from os_sdlc.workflow.landing.turns import wait_for_turn
from os_sdlc.workflow.landing.waiting import through_the_queue
from os_sdlc.worktrees import create, furnish
from os_sdlc.worktrees.byproducts import ignored_work, noise_in, noting_byproducts, noting_noise
from os_sdlc.worktrees.commit import as_the_user
from os_sdlc.worktrees.diff import committed_paths
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.local_base import Base
from os_sdlc.worktrees.landing.recovery import Journal, take_refs_set_aside
from os_sdlc.worktrees.landing.results import (
    Blocked,
    Conflicted,
    Landing,
    Result,
    Stopped,
    blocked_by,
    some_of,
)
from os_sdlc.worktrees.landing.stack import Work
from os_sdlc.worktrees.landing.task_work import TaskWork
from os_sdlc.worktrees.registry import directory_error, has_a_worktree

_MERGE_IT_YOURSELF = "a child lands only on its parent's branch; merge its work yourself"

HAS_THE_BASE = "The task's worktree now has the base too, so that the check does the same there."


class Wish(NamedTuple):
    """What a person, or a node, asks for one task."""

    task_id: int
    check: str | None
    dispatch: Dispatch | None = None  # if a node asks
    base: str | None = None
    message: str | None = None
    expect: str | None = None
    approve: str | None = None  # the tree whose concerns a person approves
    push: str | None = None  # a remote, in place of the setting's


class _Admitted(NamedTuple):
    wish: Wish
    task: Task
    repository: Repository
    terms: Terms
    after: list[int]  # its predecessors that have not landed
    children: list[int]

    @property
    def line(self) -> tuple[object, ...]:
        """Those that are alike in this can share a run of the check."""
        return self.repository.git.directory, self.task.base_branch, self.terms


class _Known(NamedTuple):
    """What was found out for one task, and holds for the next on the same base."""

    repositories: dict[object, Repository]
    bases: dict[object, Branch]


class _Committed(NamedTuple):
    request: Request
    examination: Examination
    found: list[Found]  # its concerns, but for any that a trial has yet to show
    left_out: list[str]  # by-products and noise
    is_approved: bool  # whether its work is the tree that a person approves


def land(job: Job, wishes: Sequence[Wish]) -> dict[int, Landing]:
    """Land them, predecessors first. Whatever stops one is a result, and not an error."""
    ended: dict[int, Landing] = {}
    admitted: list[_Admitted] = []
    known = _Known({}, {})
    for wish in wishes:
        try:
            found = _admit(job, wish, known)
        except (Problem, OSError) as error:
            found = blocked_by(as_problem(error))
        if isinstance(found, Landing):
            ended[wish.task_id] = found
        else:
            admitted.append(found)
    for group in _groups(admitted):
        ended |= _land_together(job, group)
    job.store(partial(_record, job, wishes, ended))
    return {wish.task_id: ended[wish.task_id] for wish in wishes}


def no_check(verb: str, ids: Sequence[int], location: Location) -> Problem:
    command = location.command(verb, *ids, "--check", "make test")
    message = "there is no check, and the base moves only to a tree that has passed one"
    return Problem("no_check", message, f"name one, as in: {command}")


def _admit(job: Job, wish: Wish, known: _Known) -> _Admitted | Landing:
    location = job.ledger.location
    task = job.read(partial(_landable, wish))
    if (place := (task.repository or task.id, task.base)) not in known.repositories:
        known.repositories[place] = repository_of(task, location)
    repository = known.repositories[place]
    git = repository.git
    if task.parent_id and task.landed_at and not wish.dispatch:  # its base may be pruned
        commit = task.landed_commit
        return history.already_on(task, commit) if commit else history.NOTHING
    remote = task.remote  # a child's base is its parent's branch, which is local
    if not task.parent_id and (wish.dispatch or not task.landed_commit):
        remote = wish.push or repository.settings.push
    if (line := (place, remote, wish.base)) not in known.bases:
        known.bases[line] = _base_of(job, task, wish, repository, remote)
    if (base := known.bases[line]) != task.base_branch:
        job.store(lambda tx, now: tasks.set_base(tx, wish.task_id, base))
        task = task._replace(base=base.name, remote=base.remote)
    if task.landed_commit and not wish.dispatch:
        return _landed_before(git, task, task.landed_commit, location)
    if not os.path.exists(str(task.worktree)):
        return _without_its_worktree(git, task, location)
    if trouble := directory_error(task, location):
        raise trouble
    prepare = job.read(lambda tx, _: maps.of(tx, task)).prepare
    if not (wish.check or "").strip():
        raise no_check("land", [task.id], location)

    if earlier := job.read(lambda tx, _: dependencies.predecessor_ids(tx, task.id)):
        notice_reverts(job.ledger, earlier, job.ledger.now())

    def read(tx: Transaction, now: datetime) -> _Admitted:
        if (parent := families.base_owner(tx, task)) and parent.landed_at and not parent.active:
            message = f"its parent, task {parent.id}, has landed without it"
            raise Blocked(message, _MERGE_IT_YOURSELF)
        terms = terms_of(task, str(wish.check), prepare)
        earlier = all_predecessors(tx, task)
        after = [each.id for each in earlier if not each.landed_commit or each.reverted_at]
        return _Admitted(wish, task, repository, terms, after, families.children_ids(tx, [task.id]))

    return job.read(read)


def _landable(wish: Wish, tx: Transaction, now: datetime) -> Task:
    task, command = tasks.get(tx, wish.task_id), tx.location.command
    require_here(tx, task)
    if not wish.dispatch and task.state != TaskState.COMPLETE:
        remedy = f"see what it needs: {command('implementation-status', task.id)}"
        raise Blocked(f"it is {task.state}, not complete", remedy)
    if task.pull_request and not task.landed_commit and not _was_closed(tx, task):
        raise Blocked("it has a pull request", f"merge that: {task.pull_request}")
    if not (task.branch and task.worktree):
        remedy = "commit its work yourself; a task that is started with --worktree can land"
        raise Blocked(f"it has no worktree of its own: it worked in {task.directory}", remedy)
    return task


def _was_closed(tx: Transaction, task: Task) -> bool:
    return landings.published(tx, [task.id])[task.id].state == PullRequestState.CLOSED


def _base_of(
    job: Job, task: Task, wish: Wish, repository: Repository, remote: str | None
) -> Branch:
    """The task's own, if that exists; else the one that is asked for, which becomes its own."""
    command, git = job.ledger.location.command, repository.git

    def exists(name: str) -> bool:
        if remote:
            return bool(repository.remote(remote, job.should_stop).fetch(name))
        return bool(history.tip_of(git, name))

    if task.base and exists(task.base):
        if wish.base not in (None, task.base):
            remedy = f"leave --base out: {command('land', task.id)}"
            raise Blocked(f"its base is {task.base}, not {wish.base}", remedy)
        return Branch(task.base, remote)
    if task.parent_id:
        raise Blocked(f"its parent's branch, {task.base}, is gone", _MERGE_IT_YOURSELF)
    base = wish.base
    if not (base and exists(base)) or base == task.branch:
        wanted = (base or task.base) and Branch(str(base or task.base), remote)
        message = f"there is no branch {wanted} to land on" if wanted else "it has no base branch"
        likely = git.answer("branch", "--show-current") or "main"
        remedy = f"name one, as in: {command('land', task.id, '--base', likely)}"
        raise Blocked(message, "make that branch, and resume it" if wish.dispatch else remedy)
    return Branch(base, remote)


def _landed_before(git: Git, task: Task, commit: str, location: Location) -> Landing:
    if task.reverted_at:
        remedy = f"to take its work up again, name a node: {location.command('resume', task.id)}"
        raise Blocked(f"it landed as {commit[:12]}, and was reverted", remedy)
    if not history.holds_change(git, task.base_branch.ref, commit):
        message = f"it landed as {commit[:12]}, and {task.base_branch} was rewound past that"
        raise Blocked(message, f"to have it back, on {task.base}: git merge {commit}")
    landing = history.already_on(task, commit)
    if history.has_unlanded_work(git, task):
        return landing._replace(
            detail=f"{landing.detail}; what has changed since stays in its worktree"
        )
    return landing


def _without_its_worktree(git: Git, task: Task, location: Location) -> Landing:
    """It was released. Its branch may still show that nothing is left to land."""
    tip, base = history.tip_of(git, str(task.branch)), history.tip_of(git, task.base_branch)
    if not tip:
        remedy = "there is nothing left to land; start the task again if you need its work"
        raise Blocked(f"it has no worktree any more, and its branch {task.branch} is gone", remedy)
    if ended := history.without_a_merge(git, task, tip, base):
        return ended
    add = ("git", "-C", git.directory, "worktree", "add", "--force", task.worktree, task.branch)
    remedy = f"{' '.join(quoted(str(word)) for word in add)} && {location.command('land', task.id)}"
    raise Blocked("it has no worktree any more", f"check its branch out again: {remedy}")


def _groups(admitted: Sequence[_Admitted]) -> Iterator[list[_Admitted]]:
    """Those that can be queued together. Each waits for a predecessor in an earlier group."""
    left = list(admitted)
    while left:
        group: list[_Admitted] = []
        later: dict[int, _Admitted] = {}
        for each in left:
            is_due = not any(id in later for id in (*each.after, *each.children))
            if each.line == left[0].line and is_due:
                group.append(each)
            else:
                later[each.task.id] = each
        yield group
        left = list(later.values())


def _land_together(job: Job, group: Sequence[_Admitted]) -> dict[int, Landing]:
    git, base = group[0].repository.git, group[0].task.base_branch
    began_at = history.tip_of(git, base)
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # each has a worktree of its own
        committing = [pool.submit(_commit_work, job, each, began_at) for each in group]
    ended: dict[int, Landing] = {}
    requests: dict[int, Request] = {}
    left_out: dict[int, list[str]] = {}
    failed_alone: dict[int, Landing] = {}
    for each, future in zip(group, committing, strict=True):
        id = each.task.id
        try:
            committed = future.result()
            left_out[id] = committed.left_out
            if not (stop := _examine(job, each, committed)):
                requests[id] = committed.request
            else:
                (ended if stop.cause == Cause.HELD else failed_alone)[id] = stop
        except Conflicted as conflicted:
            ended[id] = in_conflict(each.task, conflicted)
        except (Problem, OSError) as error:
            ended[id] = blocked_by(Stopped() if job.should_stop() else as_problem(error))
    ended |= through_the_queue(job, group[0].repository, base, requests) | failed_alone
    # What has just landed may have mended a red base.
    has_moved = bool(failed_alone) and history.tip_of(git, base) != began_at
    is_red = any(each.cause == Cause.BASE_RED for each in ended.values())
    is_renewed = is_red and renew_parents_branch(job, group[0].task, group[0].repository)
    again = []
    for each in group:
        if (id := each.task.id) not in requests and id not in failed_alone:
            continue
        if ended[id].cause == Cause.BASE_RED and ((has_moved and id in failed_alone) or is_renewed):
            again.append(each)
        elif followed := _follow_up(job, each, ended[id], left_out[id]):
            ended[id] = followed
        else:
            again.append(each)
    if again:
        ended |= _land_together(job, again)
    return {each.task.id: _with_set_aside(each.task, ended[each.task.id]) for each in group}


def _examine(job: Job, it: _Admitted, committed: _Committed) -> Landing | None:
    """Find its concerns. Return what keeps it out of the queue, if anything does."""
    wish, task, failure = it.wish, it.task, None
    request, examination, found, _, is_approved = committed
    if examination.needs_a_trial:
        with job.slot(it.terms.check), examination.alone({}) as alone:
            failure = examination.try_out(alone)
        found = examination.find(request.message)
        if failure and not alone.is_on_the_base:
            failure = Landing(Result.CONFLICT, f"it conflicts with {task.base_branch}")
    held = examination.record(found, is_approved=is_approved and not failure)
    is_another_tree = wish.approve and not is_approved
    changed = f"its work has changed, and is no longer the tree {wish.approve}"
    if held and not failure:
        node = wish.dispatch.node if wish.dispatch else None
        landing = held_for(held, task.id, node, job.ledger.location)
        return (
            landing._replace(detail=f"{changed}; {landing.detail}") if is_another_tree else landing
        )
    if is_another_tree:
        raise Blocked(changed, "look at its diff again")
    return failure


@contextmanager
def in_worktree(job: Job, task: Task, repository: Repository) -> Iterator[TaskWork]:
    """Landings, dependents and `prune` take turns there."""
    if job.should_stop():
        raise Stopped
    worktree = str(task.worktree)
    journal = Journal.of_worktree(worktree)
    with journal.held(wait_for_turn(job, worktree, Stopped())) as lock:
        Base(repository.git.directory, str(task.branch)).finish_killed_move()  # of a child
        git = Git(worktree, [lock, *job.locks], should_stop=job.should_stop)
        nodes = job.read(lambda tx, _: maps.of(tx, task)).nodes.values()
        is_published = any(kind_of(node).publishes for node in nodes)
        git = as_the_user(git, job.should_stop) if is_published else repository.committer(git)
        yield TaskWork(git, task, journal)


def _commit_work(job: Job, admitted: _Admitted, base: str) -> _Committed:
    wish, task, repository, terms, after, _ = admitted
    with in_worktree(job, task, repository) as work:
        tip, left_out = work.commit(wish.expect)
        noise = noise_in(str(task.worktree))
        is_approved = bool(wish.approve and work.is_the_tree(wish.approve))
    git = repository.git
    anchors = history.anchors_of(git, task, [tip])
    examination = Examination(job, task, repository, terms, Work(tip, anchors, noise), base)
    message = (
        wish.message
        or job.read(lambda tx, _: messages.proposed_in_handoffs(tx, task))
        or messages.of_the_only_commit(git, task, tip)
        or messages.from_the_task(task)
    )
    request = Request(
        terms,
        job.source,
        wish.dispatch.id if wish.dispatch else None,
        (task.state, task.visit),
        messages.with_trailer(message, task),
        tip,
        anchors,
        examination.paths,
        noise,
        after,
        remote=task.remote,
    )
    found = examination.find(request.message)
    return _Committed(request, examination, found, sorted({*left_out, *noise}), is_approved)


def _follow_up(job: Job, it: _Admitted, landing: Landing, left_out: list[str]) -> Landing | None:
    """Let its worktree show what the queue saw. Return None if it can be queued again at once."""
    if landing.is_done and left_out:
        detail = f"{landing.detail}; left out, as by-products or noise: {some_of(left_out)}"
        return landing._replace(detail=detail)
    if landing.result not in (Result.CONFLICT, Result.CHECK_FAILED):
        return landing
    base = history.tip_of(it.repository.git, it.task.base_branch)
    try:
        has_merged = give_base(job, it.task, it.repository, base, it.wish.expect or it.wish.approve)
    except Conflicted as conflicted:
        conflict = in_conflict(it.task, conflicted)
        if landing.result == Result.CONFLICT:
            return conflict
        detail = f"{conflict.detail}, and it also failed the check: {landing.gist}"
        return conflict._replace(detail=detail, log=landing.log)
    except (Problem, OSError) as error:
        is_lost = landing.result == Result.CONFLICT  # there is no merge for anyone to mend
        return blocked_by(as_problem(error)) if is_lost else landing
    if landing.result == Result.CONFLICT:
        return None if has_merged else in_conflict(it.task, Conflicted(landing.conflicts))
    failure = after_a_failure(job, it.task, it.repository, it.terms, landing)
    return failure._replace(report=f"{failure.report}\n\n{HAS_THE_BASE}")


def give_base(
    job: Job, task: Task, repository: Repository, base: str, expect: str | None = None
) -> bool:
    """Merge a commit of the base into the task's worktree. Return whether it brought anything."""
    if repository.git.is_ancestor(base, f"refs/heads/{task.branch}"):
        return False
    with in_worktree(job, task, repository) as work:
        work.commit()
        return work.take_base(base, squashes=repository.squashes, expected_tree=expect)


def renew_parents_branch(job: Job, task: Task, repository: Repository) -> bool:
    """Give a child's parent its own base as that is now. Return whether that brought anything.

    Otherwise the children of a task that began on a red base would never see the base mended.
    """
    parent = job.read(lambda tx, _: families.base_owner(tx, task))
    if not (parent and parent.base and has_a_worktree(parent)):
        return False
    renew_parents_branch(job, parent, repository)
    with suppress(Conflicted, Problem, OSError):  # then the red branch is reported as it is
        base = repository.fetch(parent.base_branch, job.should_stop)
        with in_worktree(job, parent, repository) as work:
            work.commit()
            try:
                return work.take_base(base, squashes=repository.squashes)
            except Conflicted:
                work.abort_merge()  # no agent of the parent's is there to mend it
    return False


def after_a_failure(
    job: Job, task: Task, repository: Repository, terms: Terms, failure: Landing
) -> Landing:
    """Prepare its worktree again if it needs that, and say what the check could not see there."""
    worktree = str(task.worktree)
    with suppress(Problem, OSError):  # the failure is worth more than this
        if not furnish.is_furnished(worktree):  # a person checked the branch out again
            create.furnish(Git(worktree), repository.main_checkout)
        if terms.prepare and not furnish.is_prepared(worktree, terms.prepare):
            _prepare_worktree(job, task, repository, terms.prepare)
        if ignored := ignored_work(worktree):
            unseen = (
                "The check ran in a clean checkout. That lacks these, which the task made and git "
                f"ignores: {some_of(ignored, 30)}"
            )
            return failure._replace(report=f"{failure.report}\n\n{unseen}")
    return failure


def _prepare_worktree(job: Job, task: Task, repository: Repository, prepare: str) -> None:
    worktree, variables = str(task.worktree), job.variables_of(task)
    places = repository.main_checkout, worktree, task.directory
    script = Script(prepare, *places, variables, False, "prepare, in the task's worktree")
    committed = partial(committed_paths, task)
    with job.slot(prepare), noting_noise(worktree, committed), noting_byproducts(worktree):
        job.restart_deadline()
        outcome = job.run_in(script, job.new_log())
    if outcome and outcome.verdict == PASS:
        furnish.mark_prepared(worktree, prepare)


def in_conflict(task: Task, conflicted: Conflicted) -> Landing:
    paths = some_of([each.path for each in conflicted.conflicts])
    remedy = f"mend {paths} in {task.worktree}, and land it again"
    detail = f"it conflicts with {task.base_branch}"
    return Landing(Result.CONFLICT, detail, remedy, conflicts=conflicted.conflicts)


def _with_set_aside(task: Task, landing: Landing) -> Landing:
    refs = take_refs_set_aside(str(task.worktree))
    return landing._replace(set_aside=[*landing.set_aside, *refs])


def _record(
    job: Job, wishes: Sequence[Wish], ended: dict[int, Landing], tx: Transaction, now: datetime
) -> None:
    for wish in sorted(wishes, key=lambda each: each.task_id):
        task, landing = tasks.get(tx, wish.task_id, lock=True), ended[wish.task_id]
        detail = "; ".join([landing.detail, *(f"set aside: {ref}" for ref in landing.set_aside)])
        if landing.is_done:  # as a rule, whoever had the turn has recorded that
            mark_landed(tx, task, landing._replace(detail=detail), None, job.source, now)
        elif not wish.dispatch:  # a node's own ending says it
            events.append(tx, task, EventKind.NOT_LANDED, job.source, now, _reason(landing))
        if not wish.dispatch:
            end_attempt(tx, job, task, landing)


def begin_attempts(tx: Transaction, job: Job, ids: Sequence[int], *, is_revert: bool) -> None:
    """So that the ledger says what became of them, even if this process dies."""
    for task in (tasks.get(tx, id, lock=True) for id in sorted(ids)):
        if not task.active:  # its agent may have yet to hear of the last one
            landings.save_attempt(tx, task.id, Attempt(task.visit, job.gate_id, is_revert))


def end_attempt(tx: Transaction, job: Job, task: Task, landing: Landing) -> None:
    """For a locked task."""
    if task.active or not (begun := landings.attempt_of(tx, task.id)):
        return None
    if landing.is_done:
        return landings.forget_attempt(tx, task.id)
    was_stopped = landing.detail == Stopped().message
    ended = begun._replace(
        gate_id=job.gate_id,
        is_mendable=landing.is_mendable and not begun.is_revert,
        cause=Cause.INTERRUPTED if was_stopped else landing.cause,
        obstacle=landing.obstacle,
        remedy=landing.remedy,
        detail=_reason(landing),
        content=landing.report if landing.cause != Cause.HELD else None,
    )
    if landing.conflicts and not begun.is_revert:
        ended = ended._replace(
            is_mendable=True,
            obstacle={"conflicts": [each.path for each in landing.conflicts]},
            content=landing.conflicts_in_words(task.worktree),
        )
    return landings.save_attempt(tx, task.id, ended)


def _reason(landing: Landing) -> str:
    paths = some_of([each.path for each in landing.conflicts])
    parts = [landing.detail, paths and f"the files: {paths}"]
    parts += [f"set aside: {ref}" for ref in landing.set_aside]
    return f"{landing.result}: {'; '.join(filter(None, parts))}"
