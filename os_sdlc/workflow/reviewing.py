"""What a person is offered for a task's work: to read its diff, and to land it."""

import os

from os_sdlc.cheap_typing import TYPE_CHECKING, NamedTuple
from os_sdlc.errors import Problem, UnreadableMap
from os_sdlc.ledger import landing_attempts, maps, neighbours
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.ledger.location import Location
from os_sdlc.model import Implementation, ImplementationState, LandingState

if TYPE_CHECKING:
    from os_sdlc.model.steps import Diffstat, WorkLocation

_MOST_TO_NAME = 12
_FILES_IN_A_DIFFSTAT = 5


def landing_of(location: Location, task: Implementation) -> LandingState | None:
    if task.landed_at:
        return LandingState.LANDED if task.landed_commit else LandingState.NOTHING
    if task.state != ImplementationState.COMPLETE or not task.worktree:
        return None
    is_gone = location.is_home_of(task) and not os.path.isdir(task.worktree)
    return None if is_gone else LandingState.READY


def why_not_landed(tx: Transaction, task: Implementation) -> str | None:
    """For a task that is ready to land: what stopped the last attempt, if there was one."""
    is_ready = landing_of(tx.location, task) == LandingState.READY
    return landing_attempts.last_refusal(tx, task) if is_ready else None


def is_only_planned(location: Location, task: Implementation) -> bool:
    """Whether the task's directory is in a worktree that has yet to be made."""
    unprepared = bool(task.worktree and task.start_ref and not task.start_commit)
    return unprepared and not (location.is_home_of(task) and os.path.isdir(task.directory))


class Review(NamedTuple):
    """What the ledger knows of how to review and land a task."""

    location: Location
    task: Implementation
    to_land: list[str]  # what `land` must be given; empty if it can't land from here as it is

    def land_command(self, base: str | None = None) -> str | None:
        """`base` is for a task that has none."""
        if not (self.to_land and (self.task.base or base)):
            return None
        flags = () if self.task.base else ("--base", base)
        return self.location.command("land", *self.to_land, *flags)

    def land_command_for(self, work: "WorkLocation") -> str | None:
        """The same, once git has said where the work is."""
        on_its_branch = work["commit"] and work["branch"] == self.task.branch
        all_merged = work["unmerged"] == [] and not work["uncommitted"]
        if all_merged or not on_its_branch:
            return None
        if self.task.base or not (self.to_land and work["compared_with"]):
            return self.land_command()
        from os_sdlc.system.git import git_or_nothing

        return self.land_command(git_or_nothing(work["compared_with"], "branch", "--show-current"))

    def commands(self) -> list[str]:
        """What to offer without asking git."""
        here = self.location.is_home_of(self.task)
        return list(filter(None, (self.diff_command, self.land_command()))) if here else []

    @property
    def diff_command(self) -> str:
        return self.location.command("diff", self.task.id)


def review_of(tx: Transaction, task: Implementation) -> Review:
    ready = landing_of(tx.location, task) == LandingState.READY and tx.location.is_home_of(task)
    to_land = _with_predecessors(tx, task) if ready and _has_a_check(tx, task) else []
    return Review(tx.location, task, to_land)


def _has_a_check(tx: Transaction, task: Implementation) -> bool:
    try:
        return bool(maps.of(tx, task).vars.get("check"))
    except UnreadableMap:
        return False


def _with_predecessors(tx: Transaction, task: Implementation) -> list[str]:
    """It lands only after the work that it was built on."""
    ids = [task.id]
    for id in ids:  # the list grows as we go
        for each in neighbours.predecessors(tx, id):
            if each.id not in ids and landing_of(tx.location, each) == LandingState.READY:
                ids.append(each.id)
            if len(ids) > _MOST_TO_NAME:
                return ["--all"]
    return [str(id) for id in sorted(ids)]


def diffstat_of(location: Location, task: Implementation) -> "Diffstat | None":
    """This runs git, so call it outside a transaction. None where git can't tell."""
    # Without a worktree of its own, the changes in its directory may be anyone's.
    if not (task.branch and location.is_home_of(task)) or is_only_planned(location, task):
        return None
    from os_sdlc.worktrees.comparing import changed_files

    try:
        files = changed_files(task)
    except (Problem, OSError):  # `diff` says what is wrong
        return None
    largest = sorted(files, key=lambda each: -(each.added or 0) - (each.removed or 0))
    return {
        "files_changed": len(files),
        "added": sum(each.added or 0 for each in files),
        "removed": sum(each.removed or 0 for each in files),
        "files": [
            {"path": storable(each.path), "added": each.added, "removed": each.removed}
            for each in largest[:_FILES_IN_A_DIFFSTAT]
        ],
    }
