"""What `start`'s flags mean for each task: its map, and whether and where it gets a worktree."""

from functools import cached_property

from os_sdlc.api.context import Context
from os_sdlc.api.directories import existing_directory
from os_sdlc.api.requests import StartOptions
from os_sdlc.errors import Problem, WrongUsage
from os_sdlc.ledger import keys
from os_sdlc.ledger.location import Location
from os_sdlc.model import Map
from os_sdlc.model.starting import NewTask
from os_sdlc.workflow.kinds import kind_of, needs_worktree
from os_sdlc.workflow.kinds.preparation import with_preparation
from os_sdlc.worktrees import making
from os_sdlc.worktrees.checking import place_at
from os_sdlc.worktrees.origin import Origin, origin_of

_PRIORITY_DIGITS = 18


class Planner:
    """It only reads, so a start that it refuses leaves nothing behind."""

    def __init__(self, context: Context, options: StartOptions) -> None:
        if abs(options.priority) >= 10**_PRIORITY_DIGITS:
            raise WrongUsage(f"--priority takes a number of up to {_PRIORITY_DIGITS} digits.")
        for flag, name in (("--base", options.base), ("--branch", options.branch)):
            if name is not None and not name.strip():
                raise WrongUsage(f"{flag} is blank.")
        given = context.path(options.directory) if options.directory else context.checkout
        self.place = place_at(existing_directory(given))
        self._location: Location = context.location
        self._options = options

    @cached_property
    def origin(self) -> Origin:
        return origin_of(self.place, self._options.base)

    @cached_property
    def key_scope(self) -> str:
        return keys.scope_of(self._location, self.place.directory)

    def needs_worktree(self, map: Map) -> bool:
        options = self._options
        implied = (options.base, options.branch, options.prepare) != (None, None, None)
        return options.worktree or implied or needs_worktree(map)

    def map_to_freeze(self, map: Map, *, made_later: bool) -> Map:
        """With `made_later`, or a command to prepare with, making a worktree is its first step."""
        if not self.needs_worktree(map):
            return map
        if not self.origin.base and _lands(map):
            raise self._nowhere_to_land(map)
        if self._options.prepare is not None:
            map = map._replace(prepare=self._options.prepare.strip() or None)
        return with_preparation(map) if made_later or map.prepare else map

    def with_planned_worktree(self, task: NewTask) -> NewTask:
        checkout, subfolder, base, start_ref = self.origin
        place = making.planned_place(
            self._location, task.id, task.text, checkout, subfolder, self._options.branch
        )
        return task._replace(place=place, base=base, start_ref=start_ref)

    def _nowhere_to_land(self, map: Map) -> Problem:
        ref = self._options.base
        why = f"{ref} is not a local branch" if ref else "HEAD is on no branch"
        message = f"the map '{map.name}' lands its work on a branch, and {why}"
        return Problem("no_base", message, "give --base one of those that `git branch` lists")


def _lands(map: Map) -> bool:
    return any(kind_of(node).lands for node in map.nodes.values())
