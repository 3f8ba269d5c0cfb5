"""Notes for a task's agents. Each agent gets each once: in its brief, or while it works."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from os_sdlc.errors import Problem
from os_sdlc.hosts import registry
from os_sdlc.ledger import bindings, dispatches, events, families, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.events import Note
from os_sdlc.model import Dispatch, EventKind, Source, Task, TaskState
from os_sdlc.workflow.engine.callers import Caller

if TYPE_CHECKING:
    from os_sdlc.workflow.briefs.quoting import Passage


_BUDGET = 8_000  # the hosts show this much of a hook's words whole
_MAX_NOTES = 20


def tell(tx: Transaction, caller: Caller, task_id: int, text: str, now: datetime) -> list[Task]:
    """Return those whose agents it is for: the task, and then its descendants."""
    task = tasks.get(tx, task_id, lock=True)
    caller.may_steer(task_id, "tell")
    if task.state == TaskState.COMPLETE:
        message = f"task {task_id} is complete, so no agent would read the note"
        remedy = "to reopen it with a note, see: os-sdlc resume --help"
        raise Problem("already_complete", message, remedy)
    # An agent remembers only the id of its last note. Unless we lock its task, a later id could
    # reach it before ours is committed.
    below = [tasks.get(tx, id, lock=True) for id in families.descendants(tx, [task_id])]
    events.append(tx, task, EventKind.TOLD, caller.source, now, content=text)
    return [task, *below]


def can_be_reached(tx: Transaction, dispatch: Dispatch) -> bool:
    """Whether a running agent will get a note: by a hook, or from the runner."""
    host = dispatch.host or ""
    converses = registry.is_known(host) and registry.host_named(host).converses
    has_hooks = bindings.get(tx, dispatch.id).launch_id or events.was_bound_by_a_hook(tx, dispatch)
    return bool(converses or dispatch.resumes_at or has_hooks)


def undelivered(tx: Transaction, dispatch: Dispatch, source: Source, now: datetime) -> str:
    """The words for the notes that its agent lacks, which then count as delivered; or nothing."""
    dispatch = dispatches.lock(tx, dispatch.id)
    if not (new := mark_delivered(tx, dispatch, "while it worked", source, now)):
        return ""
    from os_sdlc.workflow.briefs.quoting import WHO_WROTE, fit

    directory = tasks.get(tx, dispatch.task_id).directory
    whole = tx.location.seen_from(directory).command("brief", dispatch.id, "--full")
    opening = (
        f"os-sdlc: `os-sdlc tell` has added this to the brief of your dispatch, {dispatch.id}. "
        f"Take it into account, and go on with your step. {WHO_WROTE}"
    )
    return fit([opening, *quoted_notes(new, whole)], _BUDGET)


def mark_delivered(
    tx: Transaction, dispatch: Dispatch, how: str, source: Source, now: datetime
) -> list[Note]:
    """Log that a locked dispatch's agent is being given the notes that it lacks. Return them."""
    if new := events.notes_not_given(tx, dispatch) if dispatch.pending else []:
        events.set_last_note(tx, dispatch, new[-1])
        count = "a note" if len(new) == 1 else f"{len(new)} notes"
        events.append(tx, dispatch, EventKind.DELIVERED, source, now, f"{count}, {how}")
    return new


def quoted_notes(given: Sequence[Note], whole: str, *, full: bool = False) -> list["str | Passage"]:
    """`whole` is the command that prints them all, uncut."""
    from os_sdlc.workflow.briefs.quoting import Passage

    parts: list[str | Passage] = []
    if not full and len(given) > _MAX_NOTES:
        parts.append(f"\n[{len(given) - _MAX_NOTES} more are left out. `{whole}` has all.]")
        given = given[-_MAX_NOTES:]
    for note in given:
        author = "a person" if note.source == Source.PERSON else "an agent"
        parts += [f'\n<handoff from="{author}">', Passage(note.text.strip(), whole), "</handoff>"]
    return parts
