"""Where an implementation's work really is. Git is slow, so ask outside a transaction."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger.folders import FOLDER, WORKTREES
from os_sdlc.ledger.location import Location
from os_sdlc.model import Implementation, ImplementationState, Json
from os_sdlc.system import checkouts

if TYPE_CHECKING:
    from os_sdlc.system.git import Checkout

_SHORT_ID = 12


class Found(StrEnum):
    """What a task's directory turned out to be."""

    CHECKOUT = auto()
    NOT_A_CHECKOUT = auto()
    MISSING = auto()
    OTHER_MACHINE = auto()


class WorkLocation(NamedTuple):
    """A fact that git could not give is None."""

    found: Found
    branch: str | None  # the one that the directory is on; if that is not known, the task's own
    commit: str | None = None
    uncommitted: bool | None = None
    # Only for a finished task with a worktree of its own:
    compared_with: str | None = None  # the person's checkout, or a bare repository
    unmerged: list[str] | None = None  # the task's branches, or its commit, that are not in there

    @property
    def tip(self) -> str | None:
        return self.branch or (self.commit and self.commit[:_SHORT_ID])


def recorded_place(location: Location, implementation: Implementation) -> Json:
    """What the ledger knows, as `look_up` takes it."""
    return {
        "directory": implementation.directory,
        "branch": implementation.branch,
        "repository": implementation.repository,
        "implementation_state": implementation.state,
        "machine": None if location.is_home_of(implementation) else implementation.machine,
    }


def with_work_location(steps: Iterable[Json], *, compare: bool = True) -> list[Json]:
    placed = [dict(step) for step in steps]
    closing = [
        each for each in placed if each["implementation_state"] != ImplementationState.ACTIVE
    ]
    for step, work in zip(closing, look_up(closing, compare=compare), strict=True):
        found = described(step, work)
        step.update(branch=work.branch, uncommitted=work.uncommitted, work_location=found)
        step["instruction"] += f" {found['summary']}"
    return placed


def look_up(places: Sequence[Json], *, compare: bool = True) -> list[WorkLocation]:
    """With `compare`, also find what is yet to be merged, which takes several more git calls."""
    if not places:
        return []
    from os_sdlc.system.git import inspect_all

    kinds = [_what_is_at(place) for place in places]
    pairs = list(zip(places, kinds, strict=True))
    seen = inspect_all(place["directory"] for place, kind in pairs if kind == Found.CHECKOUT)
    found = []
    for place, kind in pairs:
        work = WorkLocation(kind, place["branch"])
        if kind == Found.CHECKOUT:
            work = _as_git_sees_it(work, seen[place["directory"]])
        if compare and _may_be_merged(place):
            with suppress(Problem):  # git or the repository is gone, so it stays unknown
                work = _compared(work, place)
        found.append(work)
    return found


def _may_be_merged(place: Json) -> bool:
    finished = place["implementation_state"] != ImplementationState.ACTIVE
    return bool(finished and place["branch"] and place["repository"] and not place["machine"])


def _what_is_at(place: Json) -> Found:
    if place["machine"]:
        return Found.OTHER_MACHINE
    if not os.path.isdir(place["directory"]):
        return Found.MISSING
    top = checkouts.checkout_of(place["directory"])
    if top and place["branch"]:
        from os_sdlc.worktrees.checking import is_connected

        is_connected(top, place["repository"])  # which mends it, if its repository has moved
    # From a worktree that has lost its `.git`, git finds the checkout around it.
    if not top or (place["branch"] and top == place["repository"]):
        return Found.NOT_A_CHECKOUT
    return Found.CHECKOUT


def _as_git_sees_it(work: WorkLocation, checkout: "Checkout") -> WorkLocation:
    if checkout.dirty is None:
        return work
    return WorkLocation(work.found, checkout.branch, checkout.commit, checkout.dirty)


def _compared(work: WorkLocation, place: Json) -> WorkLocation:
    from os_sdlc.system.git import git

    target = _persons_checkout(place)
    own = f"refs/heads/{place['branch']}"
    own_commit = git(target, "for-each-ref", "--format=%(objectname)", own).strip()

    def holds_more(commit: str, *than: str) -> bool:
        return bool(git(target, "rev-list", "-1", commit, "--not", "HEAD", *than, "--"))

    unmerged = []
    if work.tip and work.commit and holds_more(work.commit):
        unmerged.append(work.tip)
    # An agent may have committed on the task's branch, and then left it for another.
    current = [work.commit] if work.commit else []
    if own_commit and own_commit != work.commit and holds_more(own_commit, *current):
        unmerged.append(place["branch"])
    if not (own_commit or work.commit):
        work = work._replace(branch=None)
    return work._replace(compared_with=target, unmerged=unmerged)


def _persons_checkout(place: Json) -> str:
    """The caller's checkout of the task's repository, unless it is a task's; else the main one."""
    repository: str = place["repository"]
    here = checkouts.checkout_of(".")
    if not here or checkouts.repository_of(here) != repository:
        return repository
    is_a_tasks = checkouts.is_within(place["directory"], here) and here != repository
    return repository if is_a_tasks or f"/{FOLDER}/{WORKTREES}/" in here else here


def described(place: Json, work: WorkLocation) -> Json:
    """The field `work_location`: the facts, and the same in words."""
    sentences = [_directory_in_words(place, work)]
    sentences += [
        f"More is on the branch {each}" for each in work.unmerged or () if each != work.tip
    ]
    if work.unmerged == [] and work.tip and not work.uncommitted:
        sentences.append(f"Any commits that it made are already merged in {work.compared_with}")
    return {**work._asdict(), "summary": ". ".join(sentences) + "."}


def _directory_in_words(place: Json, work: WorkLocation) -> str:
    directory = place["directory"]
    if work.found in (Found.CHECKOUT, Found.OTHER_MACHINE):
        facts = [
            f"The work is in {directory}",
            place["machine"] and f"on the machine {place['machine']}",
            work.branch and f"on the branch {work.branch}",
            None if work.branch else work.tip and f"on no branch, at the commit {work.tip}",
            {True: "with uncommitted changes", False: "all committed", None: ""}[work.uncommitted],
        ]
        return ", ".join(filter(None, facts))
    if not place["branch"]:
        if work.found == Found.MISSING:
            return f"Its directory, {directory}, is gone"
        return f"The work is in {directory}, which is not in a git repository"
    if work.found == Found.MISSING:
        worktree = f"Its worktree, {directory}, was released or deleted"
    else:
        worktree = f"Its files are in {directory}, which is no longer a git worktree"
    if not work.branch:
        return f"{worktree}, and its branch, {place['branch']}, is gone"
    repository = f", in {place['repository']}" if place["repository"] else ""
    return f"{worktree}. What was committed is on the branch {work.branch}{repository}"
