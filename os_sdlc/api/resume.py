"""`resume`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from os_sdlc.api.context import Context
from os_sdlc.api.describing import standing
from os_sdlc.api.directories import existing_directory
from os_sdlc.api.replies import Resumed
from os_sdlc.api.requests import ResumeOptions
from os_sdlc.errors import Problem, WrongUsage, refuse_together
from os_sdlc.ledger import families, implementations, maps
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.location import Location
from os_sdlc.model import Implementation, Map, Place
from os_sdlc.system.inputs import handed_in
from os_sdlc.text import one_line, quoted
from os_sdlc.workflow import callers, resuming
from os_sdlc.workflow.kinds import needs_worktree
from os_sdlc.worktrees import making
from os_sdlc.worktrees.checking import is_planned, place_after_move, trouble_with_place
from os_sdlc.worktrees.landing.journal import Journal


def resume(context: Context, implementation_ids: Sequence[int], options: ResumeOptions) -> Resumed:
    refuse_together(at=options.at, accept=options.accept)
    refuse_together(accept=options.accept, map=options.map)
    refuse_together(accept=options.accept, set=options.vars or None)
    ids = sorted(set(implementation_ids))
    if options.accept and len(ids) > 1:
        raise WrongUsage("--accept takes one IMPL.")
    directory = options.directory and existing_directory(context.path(options.directory))
    note = handed_in("note", options.note, None)
    asked = resuming.Request(options.at, options.accept, note, options.no_wait)
    with context.opened() as (ledger, now), ExitStack() as held:
        location = ledger.location
        with ledger.reading() as tx:
            named = [implementations.get(tx, id) for id in ids]
            owners = {task.id: families.worktree_owner(tx, task) for task in named}
            caller = callers.identify_steering(tx, os.environ, "resume")
        requests = {
            each: asked._replace(map=_fresh_map(context, ledger, task, options))
            for each, task in zip(ids, named, strict=True)
        }
        with ledger.reading() as tx:
            for task in named:
                resuming.check_resumable(tx, caller, task, requests[task.id])
        for task in named:
            if directory:
                place = _place_at(directory, task, location)
                requests[task.id] = requests[task.id]._replace(place=place)
            elif location.is_home_of(task):
                making.restore(owners[task.id] or task, location, ledger.warn)
                if trouble := trouble_with_place(task, location):
                    raise trouble
                _keep_landings_out(task, held)
        with ledger.transaction() as tx:
            for id, request in requests.items():
                resuming.resume(tx, caller, id, request, now)
            resumed = [implementations.get(tx, id) for id in ids]
    for task in resumed:
        if task.worktree and not task.branch and os.path.exists(task.worktree):
            until = location.command("release", task.id)
            ledger.warn(f"its worktree, {task.worktree}, stays as it is until: {until}")
    return {"implementations": [standing(task) for task in resumed]}


def _fresh_map(
    context: Context, ledger: Ledger, task: Implementation, options: ResumeOptions
) -> Map | None:
    """The map as its file is now, with the values that the task had, and then the new ones."""
    if not (options.map or options.vars):
        return None
    from os_sdlc.api.maps import load_map

    with ledger.reading() as tx:
        frozen = maps.of(tx, task)
    if not (source := options.map or frozen.source):
        message = f"implementation {task.id} is from before the ledger recorded where a map is"
        raise Problem("unknown_map", message, f"name it too: add --map {quoted(frozen.name)}")
    template = load_map(context, source, options.vars)
    kept = {
        name: value
        for name, value in frozen.vars.items()
        if name not in options.vars and template.vars.get(name, value) != value
    }
    for name in kept if options.map else ():
        if default := template.vars[name].strip():
            ledger.warn(
                f"implementation {task.id} keeps {name}={one_line(kept[name], 80)}; "
                f"for the map's own value, add: --set {quoted(f'{name}={default}')}"
            )
    map = template.fill(kept)
    if frozen.prepare and not (options.map and map.prepare):
        declared = {name: value for name, value in frozen.vars.items() if name in template.vars}
        if template.fill(declared).prepare != frozen.prepare:  # it came from `start --prepare`
            map = map._replace(prepare=frozen.prepare)
            ledger.warn(f"implementation {task.id} still prepares with: {one_line(frozen.prepare)}")
    if not task.branch and needs_worktree(map):
        message = f"the map '{map.name}' lands a worktree, and implementation {task.id} has none"
        raise Problem("no_worktree", message, "choose another map, or start the task again")
    return map


def _place_at(directory: str, task: Implementation, location: Location) -> Place:
    if not is_planned(task):
        return place_after_move(task, directory, location)
    return making.replanned_place(task, directory, location)


def _keep_landings_out(task: Implementation, held: ExitStack) -> None:
    """A task that is reopened while it lands would have an agent edit what is being checked."""

    def refuse(*_: object) -> None:
        message = f"the work of implementation {task.id} is being landed or committed"
        raise Problem("cannot_resume", message, "wait for that, and run this again")

    if task.state == "complete" and task.branch and task.worktree and not is_planned(task):
        held.enter_context(Journal.of_worktree(task.worktree).held(refuse))
