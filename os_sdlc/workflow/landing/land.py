"""Landing tasks: taking their work to the queue, and recording what became of each."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem, as_problem
from os_sdlc.ledger import events, families, landings, tasks
from os_sdlc.ledger.concerns import Found
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.landings import Attempt
from os_sdlc.ledger.queue import Request
from os_sdlc.model import Cause, EventKind, Task
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.base import Job
from os_sdlc.workflow.landing import messages
from os_sdlc.workflow.landing.admission import Admitted, Wish, admit
from os_sdlc.workflow.landing.examine import Examination, held_for
from os_sdlc.workflow.landing.rounds import mark_landed
from os_sdlc.workflow.landing.task_worktree import (
    HAS_THE_BASE,
    after_a_failure,
    give_base,
    give_files,
    in_conflict,
    in_worktree,
    renew_parents_branch,
    require_its_folder,
)
from os_sdlc.workflow.landing.waiting import through_the_queue
from os_sdlc.worktrees.byproducts import noise_in
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.recovery import take_refs_set_aside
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


class _Committed(NamedTuple):
    request: Request
    examination: Examination
    found: list[Found]  # its concerns, but for any that a trial has yet to show
    left_out: list[str]  # by-products and noise
    is_approved: bool  # whether its work is the tree that a person approves


def land(job: Job, wishes: Sequence[Wish]) -> dict[int, Landing]:
    """Land them, predecessors first. Whatever stops one is a result, and not an error."""
    admitted, ended = admit(job, wishes)
    for group in _groups(admitted):
        ended |= _land_together(job, group)
    job.store(partial(_record, job, wishes, ended))
    return {wish.task_id: ended[wish.task_id] for wish in wishes}


def _groups(admitted: Sequence[Admitted]) -> Iterator[list[Admitted]]:
    """Those that can be queued together. Each waits for a predecessor in an earlier group."""
    left = list(admitted)
    while left:
        group: list[Admitted] = []
        later: dict[int, Admitted] = {}
        for each in left:
            is_due = not any(id in later for id in (*each.after, *each.children))
            if each.line == left[0].line and is_due:
                group.append(each)
            else:
                later[each.task.id] = each
        yield group
        left = list(later.values())


def _land_together(job: Job, group: Sequence[Admitted]) -> dict[int, Landing]:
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
    again: list[Admitted] = []
    for each in group:
        if (id := each.task.id) not in requests and id not in failed_alone:
            continue
        may_be_mended = (has_moved and id in failed_alone) or is_renewed
        awaited = (ended[id].obstacle or {}).get("tasks", ())
        follows_another = any(earlier.task.id in awaited for earlier in again)
        if (ended[id].cause == Cause.BASE_RED and may_be_mended) or follows_another:
            again.append(each)
        elif followed := _follow_up(job, each, ended[id], left_out[id]):
            ended[id] = followed
        else:
            again.append(each)
    if again:
        ended |= _land_together(job, again)
    return {each.task.id: _with_set_aside(each.task, ended[each.task.id]) for each in group}


def _examine(job: Job, it: Admitted, committed: _Committed) -> Landing | None:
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


def _commit_work(job: Job, admitted: Admitted, base: str) -> _Committed:
    wish, task, repository, terms, after, _ = admitted
    with in_worktree(job, task, repository) as work:
        tip, left_out = work.commit(wish.expect)
        noise = noise_in(str(task.worktree))
        is_approved = bool(wish.approve and work.is_the_tree(wish.approve))
    git = repository.git
    require_its_folder(job, git, task, terms, base)
    anchors = history.anchors_of(git, task, [tip])
    examination = Examination(job, task, repository, terms, Work(tip, anchors, noise), base)
    children = job.read(lambda tx, _: families.below(tx, task)) if admitted.children else []
    message = (
        wish.message
        or job.read(lambda tx, _: messages.proposed_in_handoffs(tx, task))
        or messages.of_the_only_commit(git, task, tip, children)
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


def _follow_up(job: Job, it: Admitted, landing: Landing, left_out: list[str]) -> Landing | None:
    """Let its worktree show what the queue saw. Return None if it can be queued again at once."""
    if landing.is_done and left_out:
        detail = f"{landing.detail}; left out, as by-products or noise: {some_of(left_out)}"
        return landing._replace(detail=detail)
    if landing.joined:  # as part of its work, those files are examined and shown like any other
        with suppress(Conflicted, Problem, OSError):
            if give_files(job, it.task, it.repository, str(landing.commit), landing.joined):
                return None
        return landing._replace(commit=None)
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
        if has_merged:
            return None
        if it.after and not landing.conflicts:
            remedy = f"land that first: {job.ledger.location.command('land', *it.after)}"
            message = "it conflicts with work that it comes after, and that has not landed"
            return blocked_by(Blocked(message, remedy, {"tasks": it.after}))
        return in_conflict(it.task, Conflicted(landing.conflicts))
    failure = after_a_failure(job, it.task, it.repository, it.terms, landing)
    return failure._replace(report=f"{failure.report}\n\n{HAS_THE_BASE}")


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
    said = landing.gist if landing.result == Result.CHECK_FAILED else None
    parts = [
        landing.detail,
        said and f'it said "{one_line(said)}"',
        paths and f"the files: {paths}",
    ]
    parts += [f"set aside: {ref}" for ref in landing.set_aside]
    return f"{landing.result}: {'; '.join(filter(None, parts))}"
