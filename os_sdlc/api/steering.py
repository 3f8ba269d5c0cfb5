"""What a person does to a task: answer, tell, pause, extend, cancel, resume and release."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.api.maps import load_map, take_up_a_mended_prepare
from os_sdlc.api.replies import (
    Answered,
    Cancelled,
    Pauses,
    Released,
    Resumed,
    Told,
    ending,
    standing,
)
from os_sdlc.api.start import existing_directory
from os_sdlc.errors import Problem, WrongUsage, refuse_together
from os_sdlc.ledger import dispatches, families, maps, pauses, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Map, Place, Task, Worker
from os_sdlc.model.replies import DispatchRef
from os_sdlc.system.inputs import handed_in
from os_sdlc.text import one_line, quoted
from os_sdlc.workflow.kinds import needs_worktree
from os_sdlc.workflow.landing.reverted import notice_reverts, restore_work
from os_sdlc.workflow.scheduling.scheduler import is_paused
from os_sdlc.workflow.steering import control, notes
from os_sdlc.workflow.steering.answer import (
    give_answer,
    if_mistaken,
    question_numbered,
    question_of,
)
from os_sdlc.workflow.steering.resume import Request, check_resumable, resume_task
from os_sdlc.workflow.steps import steps
from os_sdlc.workflow.steps.steps import dispatch_ref
from os_sdlc.workflow.workspace import cleanup
from os_sdlc.worktrees import create
from os_sdlc.worktrees.landing.recovery import Journal
from os_sdlc.worktrees.registry import directory_error, place_after_move, place_at


class ResumeOptions(NamedTuple):
    at: str | None
    accept: int | None
    directory: str | None
    note: str
    map: str | None
    vars: Mapping[str, str]
    no_wait: bool


def answer(
    context: Context, words: Sequence[int | str], task_id: int | None, note: str
) -> Answered:
    """`words` are the dispatch's id and the verdict; with `task_id`, only the verdict."""
    names_a_dispatch = len(words) == 2 and str(words[0]).strip().isdecimal()
    if not (names_a_dispatch if task_id is None else len(words) == 1):
        raise WrongUsage("Give ID VERDICT, or --task IMPL VERDICT.")
    verdict, note = str(words[-1]), handed_in("note", note, None)
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        caller = context.caller(tx, "answer")
        question = (
            question_numbered(tx, int(words[0])) if task_id is None else question_of(tx, task_id)
        )
        accepted = give_answer(tx, caller, question.id, verdict, note, now)
        question = dispatches.get(tx, question.id)
        advice = if_mistaken(tx, question, accepted) if task_id is None else None
        task = tasks.get(tx, question.task_id)
    if not accepted and verdict.strip().lower() != question.verdict:
        ended = question.reason or f"the answer {question.verdict}"
        ledger.warn(
            f"your answer {verdict} was not taken: question {question.id} had ended with {ended}"
        )
    return {**ending(question, accepted), **standing(task), "advice": advice}


def tell(context: Context, task_id: int, text: str) -> Told:
    if not (note := handed_in("note", text, None)).strip():
        raise WrongUsage("The note is blank.")
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        caller = context.caller(tx, "tell")
        told = notes.tell(tx, caller, task_id, note, now)
        # An agent that has yet to claim its dispatch will find the note in its brief.
        briefed = [
            each
            for task in told
            for each in dispatches.open_in(tx, task)
            if each.worker == Worker.AGENT and each.started_at
        ]
        running = [each.id for each in briefed if notes.can_be_reached(tx, each)]
        unreached = [
            each.id for each in briefed if each.id not in running and each.claimed_by is not None
        ]
    return {**standing(told[0]), "running": running, "advice": _advice(unreached)}


def _advice(unreached: list[int]) -> str | None:
    if not unreached:
        return None
    return (
        f"No hook has heard from the agent of dispatch {', '.join(map(str, unreached))}, so don't "
        "count on it to get the note. A host may run only hooks that you trust, and "
        "--agent-command has none. `os-sdlc doctor` checks the hooks."
    )


def pause(context: Context, ids: Sequence[int]) -> Pauses:
    # It holds new tasks too, so it makes sense before the first of them.
    with context.opened(create=not ids) as (ledger, now), ledger.transaction() as tx:
        caller = context.caller(tx, "pause")
        return _reply(tx, ids, control.pause(tx, caller, ids, now))


def unpause(context: Context, ids: Sequence[int]) -> Pauses:
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        caller = context.caller(tx, "unpause")
        return _reply(tx, ids, control.unpause(tx, caller, ids, now))


def _reply(tx: Transaction, ids: Sequence[int], changed: bool) -> Pauses:
    named = [tasks.get(tx, id) for id in dict.fromkeys(ids)]
    working = (
        each for each in dispatches.pending(tx) if each.worker in (Worker.AGENT, Worker.COMMAND)
    )
    family = {*ids, *families.descendants(tx, ids)}
    return {
        "changed": changed,
        "ledger_paused": pauses.ledger_is_paused(tx),
        "implementations": [{**standing(each), "paused": is_paused(tx, each)} for each in named],
        "running": [each.id for each in working if not ids or each.task_id in family],
    }


def extend(context: Context, dispatch_id: int, minutes: float) -> DispatchRef:
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        return dispatch_ref(
            control.extend(tx, context.caller(tx, "extend"), dispatch_id, minutes, now)
        )


def cancel(context: Context, task_id: int) -> Cancelled:
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        changed = control.cancel(tx, context.caller(tx, "cancel"), task_id, now)
        task = tasks.get(tx, task_id)
        closing = steps.steps_of(tx, task, now)
    [step] = steps.with_work_location(closing, context.directory)
    return {
        **standing(task),
        "changed": changed,
        "stop_first": step["stop_first"],
        "instruction": step["instruction"],
    }


def release(context: Context, task_ids: Sequence[int], force: bool) -> Released:
    with context.opened() as (ledger, now):
        with ledger.reading() as tx:
            named = [tasks.get(tx, id) for id in dict.fromkeys(task_ids)]
            caller = context.caller(tx, "release")
        for each in named:
            caller.may_steer(each.id, "release")
        discarded = cleanup.release(ledger, named, caller.source, now, force=force)
    return {
        "implementations": [
            {
                **standing(each),
                "worktree": each.worktree,
                "released": each.id in discarded,
                "discarded": discarded.get(each.id, []),
            }
            for each in named
        ]
    }


def resume(context: Context, task_ids: Sequence[int], options: ResumeOptions) -> Resumed:
    refuse_together(at=options.at, accept=options.accept)
    refuse_together(accept=options.accept, map=options.map)
    refuse_together(accept=options.accept, set=options.vars or None)
    ids = sorted(set(task_ids))
    if options.accept and len(ids) > 1:
        raise WrongUsage("--accept takes one IMPL.")
    directory = options.directory and existing_directory(context.path(options.directory))
    note = handed_in("note", options.note, None)
    asked = Request(options.at, options.accept, note, options.no_wait)
    with context.opened() as (ledger, now), ExitStack() as held:
        location = ledger.location
        notice_reverts(ledger, ids, now)
        with ledger.reading() as tx:
            owners = {id: families.worktree_owner(tx, tasks.get(tx, id)) for id in ids}
            caller = context.caller(tx, "resume")
        take_up_a_mended_prepare(context, ledger, ids)
        with ledger.reading() as tx:
            named = [tasks.get(tx, id) for id in ids]
        requests = {
            each: asked._replace(map=_fresh_map(context, ledger, task, options))
            for each, task in zip(ids, named, strict=True)
        }
        with ledger.reading() as tx:
            for task in named:
                check_resumable(tx, caller, task, requests[task.id])
        for task in named:
            if task.reverted_at and location.is_home_of(task):
                start = restore_work(task, location)
                requests[task.id] = requests[task.id]._replace(start_commit=start)
            if directory:
                place = _place_at(context, directory, task, location)
                requests[task.id] = requests[task.id]._replace(place=place)
            elif location.is_home_of(task):
                create.restore(owners[task.id] or task, location, ledger.warn)
                if trouble := directory_error(task, location):
                    raise trouble
                _keep_landings_out(task, held)
        with ledger.transaction() as tx:
            for id, request in requests.items():
                resume_task(tx, caller, id, request, now)
            resumed = [tasks.get(tx, id) for id in ids]
    for task in resumed:
        if task.worktree and not task.branch and os.path.exists(task.worktree):
            until = location.command("release", task.id)
            ledger.warn(f"its worktree, {task.worktree}, stays as it is until: {until}")
    return {"implementations": [standing(task) for task in resumed]}


def _fresh_map(context: Context, ledger: Ledger, task: Task, options: ResumeOptions) -> Map | None:
    """The map as its file is now, with the values that the task had, and then the new ones."""
    if not (options.map or options.vars):
        return None
    with ledger.reading() as tx:
        frozen = maps.of(tx, task)
    if not (source := options.map or frozen.source):
        message = f"task {task.id} is from before the ledger recorded where a map is"
        raise Problem("unknown_map", message, f"name it too: add --map {quoted(frozen.name)}")
    settings = context.settings(task.repository)
    template = load_map(context, source, options.vars, settings)
    kept = {
        name: value
        for name, value in frozen.vars.items()
        if name not in options.vars and template.vars.get(name, value) != value
    }
    for name in kept if options.map else ():
        if default := template.vars[name].strip():
            ledger.warn(
                f"task {task.id} keeps {name}={one_line(kept[name], 80)}; "
                f"for the map's own value, add: --set {quoted(f'{name}={default}')}"
            )
    map = template.fill(kept)
    usual = settings.prepare if task.branch else None
    if usual and not map.prepare and (options.map or frozen.prepare == usual):
        map = map.with_usual_prepare(usual)
    elif frozen.prepare and not (options.map and map.prepare):
        declared = {name: value for name, value in frozen.vars.items() if name in template.vars}
        if template.fill(declared).prepare != frozen.prepare:  # it came from `start --prepare`
            map = map._replace(prepare=frozen.prepare)
            ledger.warn(f"task {task.id} still prepares with: {one_line(frozen.prepare)}")
    if not task.branch and needs_worktree(map):
        message = f"the map '{map.name}' lands a worktree, and task {task.id} has none"
        raise Problem("no_worktree", message, "choose another map, or start the task again")
    return map


def _place_at(context: Context, directory: str, task: Task, location: Location) -> Place:
    if not task.lacks_its_worktree:
        return place_after_move(task, directory, location)
    folder = context.settings(place_at(directory).repository).worktrees
    return create.replanned_place(task, directory, location.worktree_for(task.id, folder))


def _keep_landings_out(task: Task, held: ExitStack) -> None:
    """An agent must not be sent to a worktree in which a landing is committing or merging."""

    def refuse(*_: object) -> None:
        message = f"the work of task {task.id} is being landed or committed"
        raise Problem("cannot_resume", message, "wait for that, and run this again")

    if task.state == "complete" and task.branch and task.worktree and not task.lacks_its_worktree:
        held.enter_context(Journal.of_worktree(task.worktree).held(refuse))
