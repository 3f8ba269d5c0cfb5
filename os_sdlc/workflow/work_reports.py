"""What git adds to a question or a closing step. Call it outside a transaction."""

from collections.abc import Sequence

from os_sdlc.model import ImplementationState
from os_sdlc.model.phrases import (
    change_in_words,
    implementations_in_words,
    landing_in_words,
    not_landed_in_words,
)
from os_sdlc.model.steps import Step, WorkLocation
from os_sdlc.workflow.reviewing import Review, diffstat_of
from os_sdlc.workflow.work_location import locate_work, recorded_place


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
        return [], landing_in_words(task.base, task.landed_commit)
    if task.state != ImplementationState.COMPLETE or not (task.worktree and work["commit"]):
        return [], ""
    if land := review.land_command_for(work):
        return [
            diff,
            land,
        ], f"`{diff}` shows its change. When the person wants that landed: `{land}`."
    return [diff], f"`{diff}` shows its change."


def _about_dependents(step: Step, review: Review) -> str | None:
    ask = review.location.command("next-step")
    if not step["dependents"] or step["parent_id"]:  # a child's step points to its whole family
        return None
    return f"It comes before {implementations_in_words(step['dependents'])}: run `{ask}` again."
