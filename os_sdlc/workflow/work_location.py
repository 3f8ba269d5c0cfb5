"""Where an implementation's work really is. Git is slow, so ask outside a transaction."""

import os
from collections.abc import Sequence
from contextlib import suppress

from os_sdlc.cheap_typing import NamedTuple, StrEnum, auto
from os_sdlc.errors import Problem
from os_sdlc.ledger.folders import FOLDER, WORKTREES
from os_sdlc.ledger.location import Location
from os_sdlc.model import Implementation
from os_sdlc.model.phrases import SHORT_COMMIT
from os_sdlc.model.steps import WorkLocation
from os_sdlc.system import checkouts
from os_sdlc.system.git import git, inspect_all
from os_sdlc.workflow.reviewing import is_only_planned

_COMMITTED_OR_NOT = {True: "with uncommitted changes", False: "all committed", None: ""}


class Found(StrEnum):
    """What a task's directory turned out to be."""

    CHECKOUT = auto()
    NOT_A_CHECKOUT = auto()
    MISSING = auto()
    NOT_MADE = auto()
    OTHER_MACHINE = auto()


class RecordedPlace(NamedTuple):
    """Where the ledger says that a task works."""

    directory: str
    branch: str | None
    repository: str | None
    other_machine: str | None
    planned: bool  # its worktree has yet to be made
    to_merge: bool  # it has finished, and has not landed


def recorded_place(location: Location, task: Implementation) -> RecordedPlace:
    machine = None if location.is_home_of(task) else task.machine
    planned, to_merge = is_only_planned(location, task), not (task.active or task.landed_at)
    return RecordedPlace(task.directory, task.branch, task.repository, machine, planned, to_merge)


def tip_of(work: WorkLocation) -> str | None:
    """The name to merge the work by: its branch, or else its commit."""
    return work["branch"] or (work["commit"] and work["commit"][:SHORT_COMMIT])


def locate_work(
    places: Sequence[RecordedPlace], caller_directory: str, *, compare: bool = True
) -> list[WorkLocation]:
    """With `compare`, also find what is yet to be merged, which takes several more git calls."""
    pairs = [(place, _what_is_at(place)) for place in places]
    seen = inspect_all(place.directory for place, found in pairs if found == Found.CHECKOUT)
    located = []
    for place, found in pairs:
        work: WorkLocation = {
            "found": found.value,
            "branch": None if place.planned else place.branch,
            "commit": None,
            "uncommitted": None,
            "compared_with": None,
            "unmerged": None,
            "summary": "",
        }
        if found == Found.CHECKOUT and (checkout := seen[place.directory]).dirty is not None:
            work["branch"], work["commit"] = checkout.branch, checkout.commit
            work["uncommitted"] = checkout.dirty
        if compare and place.to_merge and found not in (Found.OTHER_MACHINE, Found.NOT_MADE):
            with suppress(Problem):  # git or the repository is gone, so it stays unknown
                work = _with_unmerged(work, place, caller_directory)
        work["summary"] = _in_words(place, work)
        located.append(work)
    return located


def _what_is_at(place: RecordedPlace) -> Found:
    if place.planned:
        return Found.NOT_MADE
    if place.other_machine:
        return Found.OTHER_MACHINE
    if not os.path.isdir(place.directory):
        return Found.MISSING
    top = checkouts.checkout_of(place.directory)
    if top and place.branch:
        from os_sdlc.worktrees.checking import is_connected

        # Checking also repairs a worktree whose repository has moved.
        is_connected(top, place.repository)
    # From a worktree that has lost its `.git`, git finds the checkout around it.
    if not top or (place.branch and top == place.repository):
        return Found.NOT_A_CHECKOUT
    return Found.CHECKOUT


def _with_unmerged(work: WorkLocation, place: RecordedPlace, caller_directory: str) -> WorkLocation:
    """Compare a task that has a branch of its own with the person's checkout."""
    if not (place.branch and place.repository):
        return work
    target = _persons_checkout(place.directory, place.repository, caller_directory)
    own = f"refs/heads/{place.branch}"
    own_commit = git(target, "for-each-ref", "--format=%(objectname)", own).strip()

    def holds_more(commit: str, *than: str) -> bool:
        return bool(git(target, "rev-list", "-1", commit, "--not", "HEAD", *than, "--"))

    unmerged, tip, commit = [], tip_of(work), work["commit"]
    if tip and commit and holds_more(commit):
        unmerged.append(tip)
    # An agent may have committed on the task's branch, and then left it for another.
    current = [commit] if commit else []
    if own_commit and own_commit != commit and holds_more(own_commit, *current):
        unmerged.append(place.branch)
    branch = work["branch"] if own_commit or commit else None
    return {**work, "branch": branch, "compared_with": target, "unmerged": unmerged}


def _persons_checkout(directory: str, repository: str, caller_directory: str) -> str:
    """The caller's checkout of the task's repository, unless it is a task's; else the main one."""
    here = checkouts.checkout_of(caller_directory)
    if not here or checkouts.repository_of(here) != repository:
        return repository
    is_a_tasks = checkouts.is_within(directory, here) and here != repository
    return repository if is_a_tasks or f"/{FOLDER}/{WORKTREES}/" in here else here


def _in_words(place: RecordedPlace, work: WorkLocation) -> str:
    tip, unmerged = tip_of(work), work["unmerged"]
    sentences = [_directory_in_words(place, work)]
    sentences += [f"More is on the branch {each}" for each in unmerged or () if each != tip]
    if unmerged == [] and tip and not work["uncommitted"]:
        sentences.append(f"Any commits that it made are already merged in {work['compared_with']}")
    return ". ".join(sentences) + "."


def _directory_in_words(place: RecordedPlace, work: WorkLocation) -> str:
    directory, found, branch, tip = place.directory, work["found"], work["branch"], tip_of(work)
    if found == Found.NOT_MADE:
        return "No worktree has been made for it"
    if found in (Found.CHECKOUT, Found.OTHER_MACHINE):
        facts = [
            f"The work is in {directory}",
            place.other_machine and f"on the machine {place.other_machine}",
            branch and f"on the branch {branch}",
            None if branch else tip and f"on no branch, at the commit {tip}",
            _COMMITTED_OR_NOT[work["uncommitted"]],
        ]
        return ", ".join(filter(None, facts))
    if not place.branch:
        if found == Found.MISSING:
            return f"Its directory, {directory}, is gone"
        return f"The work is in {directory}, which is not in a git repository"
    if found == Found.MISSING:
        worktree = f"Its worktree, {directory}, was released or deleted"
    else:
        worktree = f"Its files are in {directory}, which is no longer a git worktree"
    if not branch:
        return f"{worktree}, and its branch, {place.branch}, is gone"
    repository = f", in {place.repository}" if place.repository else ""
    return f"{worktree}. What was committed is on the branch {branch}{repository}"
