"""Where a task's work is, and what a person is offered for it: to read its diff, and to land it.

Git is slow, so ask outside a transaction.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum, auto
from typing import NamedTuple

from os_sdlc.errors import Problem, UnreadableMap
from os_sdlc.ledger import concerns, dependencies, landings, maps, tasks
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.ledger.folders import is_a_tasks_worktree
from os_sdlc.ledger.landings import Attempt
from os_sdlc.ledger.location import Location
from os_sdlc.model import Cause, Json, LandingState, Task, TaskState
from os_sdlc.model.phrases import (
    SHORT_COMMIT,
    change_in_words,
    landing_in_words,
    not_landed_in_words,
    tasks_in_words,
)
from os_sdlc.model.replies import Diffstat, Step, WorkLocation
from os_sdlc.system import checkouts
from os_sdlc.text import quoted

_COMMITTED_OR_NOT = {True: "with uncommitted changes", False: "all committed", None: ""}

_MOST_TO_NAME = 12
_FILES_IN_A_DIFFSTAT = 5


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


def recorded_place(location: Location, task: Task) -> RecordedPlace:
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
    from os_sdlc.system.git import inspect_all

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
        from os_sdlc.worktrees.registry import is_connected

        # Checking also repairs a worktree whose repository has moved.
        is_connected(top, place.repository)
    # From a worktree that has lost its `.git`, git finds the checkout around it.
    if not top or (place.branch and top == place.repository):
        return Found.NOT_A_CHECKOUT
    return Found.CHECKOUT


def _with_unmerged(work: WorkLocation, place: RecordedPlace, caller_directory: str) -> WorkLocation:
    """Compare a task that has a branch of its own with the person's checkout."""
    from os_sdlc.system.git import git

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
    return repository if is_a_tasks or is_a_tasks_worktree(here) else here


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


def landing_of(location: Location, task: Task) -> LandingState | None:
    if task.reverted_at:
        return LandingState.REVERTED
    if task.landed_at:
        return LandingState.LANDED if task.landed_commit else LandingState.NOTHING
    if task.state != TaskState.COMPLETE or not task.worktree or task.pull_request:
        return None
    is_gone = location.is_home_of(task) and not os.path.isdir(task.worktree)
    return None if is_gone else LandingState.READY


def why_not_landed(tx: Transaction, task: Task) -> str | None:
    """For a task that is ready to land: what stopped the last attempt, if there was one."""
    is_ready = landing_of(tx.location, task) == LandingState.READY
    attempt = standing_attempt(tx, task) if is_ready else None
    return attempt.detail if attempt else None


def is_only_planned(location: Location, task: Task) -> bool:
    """Whether the task's directory is in a worktree that has yet to be made."""
    unprepared = bool(task.worktree and task.start_ref and not task.start_commit)
    return unprepared and not (location.is_home_of(task) and os.path.isdir(task.directory))


class Review(NamedTuple):
    """What the ledger knows of how to review and land a task."""

    location: Location
    task: Task
    to_land: list[str]  # what `land` must be given; empty if it can't land from here as it is
    held_tree: str | None = None  # if its concerns wait for a person
    push: str | None = None  # the remote that the last `land` was for

    def land_command(self, base: str | None = None) -> str | None:
        """`base` is for a task that has none."""
        if not (self.to_land and (self.task.base or base)):
            return None
        flags = [] if self.task.base else ["--base", base]
        flags += ["--push", self.push] if self.push else []
        command, id = self.location.command, str(self.task.id)
        if not self.held_tree:
            return command("land", *self.to_land, *flags)
        approve = command("land", id, *flags, "--approve", self.held_tree[:SHORT_COMMIT])
        earlier = [each for each in self.to_land if each != id]
        # `land --all` would say that this one is held, and so exit 1.
        then = ";" if earlier == ["--all"] else " &&"
        return f"{command('land', *earlier, *flags)}{then} {approve}" if earlier else approve

    def land_command_for(self, work: WorkLocation) -> str | None:
        """The same, once git has said where the work is."""
        from os_sdlc.system.git import git_or_nothing

        on_its_branch = work["commit"] and work["branch"] == self.task.branch
        all_merged = work["unmerged"] == [] and not work["uncommitted"]
        if all_merged or not on_its_branch:
            return None
        if self.task.base or not (self.to_land and work["compared_with"]):
            return self.land_command()
        return self.land_command(git_or_nothing(work["compared_with"], "branch", "--show-current"))

    def commands(self) -> list[str]:
        """What to offer without asking git."""
        here = self.location.is_home_of(self.task)
        return list(filter(None, (self.diff_command, self.land_command()))) if here else []

    def commands_for(self, work: WorkLocation) -> list[str]:
        """For a complete task with a worktree, once git has said where the work is."""
        if self.task.landed_at or self.task.pull_request:
            return []
        if land := self.land_command_for(work):
            return [self.diff_command, land]
        return _merge_commands(self.task, work, self.location)

    @property
    def diff_command(self) -> str:
        return self.location.command("diff", self.task.id)


def _merge_commands(task: Task, work: WorkLocation, location: Location) -> list[str]:
    """Where `land` can't: the commands that commit, merge and release, from any directory."""
    commands, to_merge, tip = [], work["unmerged"] or [], tip_of(work)
    if work["uncommitted"]:
        branch = work["branch"]
        if not branch:  # the new commit's id is not known yet, so it needs a name
            branch = f"{task.branch}-{tip}"
            commands.append(f"git -C {quoted(task.directory)} switch -c {quoted(branch)}")
        from os_sdlc.worktrees.unsaved import commit_command

        commands.append(commit_command(task.id, task.directory))
        to_merge = [branch, *(each for each in to_merge if each != tip)]
    if (target := work["compared_with"]) and checkouts.is_checkout(target):
        commands += [f"git -C {quoted(target)} merge {quoted(name)}" for name in to_merge]
    if work["found"] == Found.CHECKOUT:
        commands.append(location.command("release", task.id))
    return commands


def review_of(tx: Transaction, task: Task) -> Review:
    ready = landing_of(tx.location, task) == LandingState.READY and tx.location.is_home_of(task)
    held_tree = concerns.tree_to_approve(tx, task.id) if ready else None
    to_land = _with_predecessors(tx, task) if ready and _has_a_check(tx, task) else []
    push = task.remote if task.remote and ready and landings.attempt_of(tx, task.id) else None
    return Review(tx.location, task, to_land, held_tree, push)


def _has_a_check(tx: Transaction, task: Task) -> bool:
    try:
        return bool(maps.of(tx, task).vars.get("check"))
    except UnreadableMap:
        return False


def _with_predecessors(tx: Transaction, task: Task) -> list[str]:
    """It lands only after the work that it was built on."""
    ids = [task.id]
    for id in ids:  # the list grows as we go
        for each in dependencies.predecessors(tx, id):
            if each.id not in ids and landing_of(tx.location, each) == LandingState.READY:
                ids.append(each.id)
            if len(ids) > _MOST_TO_NAME:
                return ["--all"]
    return [str(id) for id in sorted(ids)]


def diffstat_of(location: Location, task: Task) -> Diffstat | None:
    """This runs git, so call it outside a transaction. None where git can't tell."""
    # Without a worktree of its own, the changes in its directory may be anyone's.
    if not (task.branch and location.is_home_of(task)) or is_only_planned(location, task):
        return None
    from os_sdlc.worktrees.diff import own_change

    try:
        files = own_change(task, with_patch=False, as_merged=True).files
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


def add_reports(
    steps: Sequence[tuple[Step, Review]], caller_directory: str, *, compare: bool
) -> None:
    """Complete the steps in place. Without `compare`, say only what is quick to find out."""
    closing = [(step, review) for step, review in steps if not review.task.active]
    places = [recorded_place(review.location, review.task) for _, review in closing]
    located = locate_work(places, caller_directory, compare=compare)
    for (step, _), work in zip(closing, located, strict=True):
        step["branch"], step["uncommitted"] = work["branch"], work["uncommitted"]
        step["work_location"] = work
    for step, review in steps:
        if compare:
            step["diffstat"] = diffstat_of(review.location, review.task)
        diffstat = step["diffstat"]
        change = diffstat and change_in_words(diffstat)
        if review.task.active:
            more = [change, diffstat and f"`{review.diff_command}` shows that."]
        else:
            work = step["work_location"]
            step["commands"], offer = _offer(review, work)
            refusal = step["not_landed"] and not_landed_in_words(step["not_landed"])
            more = [work["summary"], change, refusal, offer]
            more.append(_about_dependents(step, review) if compare else None)
        step["instruction"] = " ".join([step["instruction"], *filter(None, more)])


def _offer(review: Review, work: WorkLocation) -> tuple[list[str], str]:
    """The commands for a finished task, and the words that offer them."""
    task, diff = review.task, review.diff_command
    if task.landed_at:
        base = task.base and str(task.base_branch)
        return [], landing_in_words(base, task.landed_commit, bool(task.reverted_at))
    if task.pull_request:
        return [diff], f"Its pull request is {task.pull_request}"
    if task.state != TaskState.COMPLETE or not (task.worktree and work["commit"]):
        return [], ""
    if (land := review.land_command_for(work)) and review.held_tree:
        words = f"It is held for concerns, which `{diff}` shows. Only the person may approve them"
        return [diff, land], f"{words}, once they have read that: `{land}`."
    if land:
        words = f"`{diff}` shows its change. When the person wants that landed: `{land}`."
        return [diff, land], words
    return [diff], f"`{diff}` shows its change."


def _about_dependents(step: Step, review: Review) -> str | None:
    ask = review.location.command("next-step")
    if not step["dependents"] or step["parent_id"]:  # a child's step points to its whole family
        return None
    return f"It comes before {tasks_in_words(step['dependents'])}: run `{ask}` again."


def standing_attempt(tx: Transaction, task: Task) -> Attempt | None:
    """One that is under way, or whose reason still holds. It may ask git about a few paths."""
    attempt = landings.attempt_of(tx, task.id) if task.branch and not task.active else None
    if not attempt or attempt.visit != task.visit:
        return None
    is_over = task.reverted_at if attempt.is_revert else task.landed_at
    if is_over or not (attempt.is_revert or task.state == TaskState.COMPLETE):
        return None
    if attempt.cause == Cause.HELD and not concerns.tree_to_approve(tx, task.id):
        return None
    return attempt if _is_in_the_way(tx, task, attempt.obstacle or {}) else None


def _is_in_the_way(tx: Transaction, task: Task, obstacle: Json) -> bool:
    """Where nothing shows that it has gone, it is."""
    if "tasks" in obstacle:
        earlier = tasks.with_ids(tx, obstacle["tasks"])
        return any(each.reverted_at or not each.landed_at for each in earlier)
    with suppress(Problem, OSError):
        if "checkout" in obstacle and tx.location.is_home_of(task):
            return _is_uncommitted(obstacle["checkout"], obstacle["paths"])
        if "conflicts" in obstacle and tx.location.is_home_of(task):
            return os.path.isdir(str(task.worktree)) and _conflicts(task, obstacle["conflicts"])
    return True


def _is_uncommitted(checkout: str, paths: list[str]) -> bool:
    from os_sdlc.system.git import Git

    literal = (f":(literal){path}" for path in paths)
    return bool(Git(checkout)("status", "--porcelain", "--ignored", "-uall", "--", *literal))


def _conflicts(task: Task, paths: list[str]) -> bool:
    from os_sdlc.system.git import Git
    from os_sdlc.worktrees.commit import changes_in, is_merging
    from os_sdlc.worktrees.landing import conflicts

    git, base = Git(str(task.worktree)), task.base_branch.ref
    if is_merging(git.directory):
        return bool(conflicts.still_open(git, changes_in(git), base))
    return not git.is_ancestor(base, "HEAD") or bool(conflicts.with_markers(git, paths, base))
