"""`start`."""

import os
from contextlib import ExitStack

from os_sdlc.api.context import Context
from os_sdlc.api.describing import standing
from os_sdlc.api.directories import existing_directory
from os_sdlc.api.maps import load_map
from os_sdlc.api.replies import Backlog, Started
from os_sdlc.api.requests import StartOptions
from os_sdlc.errors import Problem, WrongUsage, refuse_together
from os_sdlc.ledger import implementations, maps
from os_sdlc.system.inputs import handed_in
from os_sdlc.workflow import callers, starting
from os_sdlc.worktrees import making
from os_sdlc.worktrees.checking import place_at


def start_backlog(
    context: Context, backlog: str | bytes, options: StartOptions, dry_run: bool
) -> Backlog:
    """`backlog` is a file's path, or what stdin held."""
    raise NotImplementedError


def start(context: Context, task: str | None, file: str | None, options: StartOptions) -> Started:
    map_name, vars, directory, worktree = options[:4]
    refuse_together(dir=directory, worktree=worktree)
    if (task is None) == (file is None):
        raise WrongUsage("Give either TASK or --file.")
    if not (text := handed_in("task", task, file and context.path(file))).strip():
        raise Problem("blank_task", "the task is blank", "say what is to be done")
    map = load_map(context, map_name, vars).fill({})
    place = place_at(existing_directory(context.path(directory) if directory else context.checkout))
    if worktree:
        making.require_a_commit(place.directory)
    with context.opened(create=True) as (ledger, now), ExitStack() as made:
        id = None
        if worktree:
            with ledger.transaction() as tx:
                id = implementations.reserve_id(tx, map, maps.freeze(tx, map), now)
            making_it = making.new_worktree(ledger, id, text, place.directory, ledger.warn)
            place = made.enter_context(making_it)
        with ledger.transaction() as tx:
            active = implementations.active_here(tx)
            sharers = [each.id for each in active if each.directory == place.directory]
            source = callers.identify_steering(tx, os.environ, "start").source
            started = starting.start(tx, source, text, map, place, now, id)
    if sharers:
        others = ", ".join(str(id) for id in sharers[:10])
        advice = "--worktree keeps tasks apart"
        context.observer.warn(f"implementation {others} also works in {place.directory}; {advice}")
    return {**standing(started), "created": True, "shares_with": sharers}
