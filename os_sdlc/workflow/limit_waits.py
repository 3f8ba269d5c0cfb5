"""A dispatch's wait for a usage limit. It stays running, as `queued`, and its clock stands still.

Throughout, its deadline is `resumes_at` plus the time that it has left. So `extend` just works.
"""

from datetime import datetime

from os_sdlc.ledger import bindings, dispatches, events
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Activity, Cause, Dispatch, Source
from os_sdlc.text import timestamp
from os_sdlc.workflow.agent_endings import agent_ended
from os_sdlc.workflow.claims import restart_clock
from os_sdlc.workflow.late_handoffs import keep_final_message
from os_sdlc.workflow.telling import mark_delivered, undelivered


def wait_until(
    tx: Transaction, dispatch: Dispatch, moment: datetime, now: datetime, last_words: str = ""
) -> Dispatch:
    """Begin a locked dispatch's wait, or move its end."""
    waiting = restart_clock(dispatch, moment - (dispatch.resumes_at or now))._replace(
        activity=Activity.QUEUED, resumes_at=moment
    )
    dispatches.save_if_pending(tx, waiting)
    detail = f"for a usage limit, until {timestamp(moment)}"
    kept = last_words.strip() or None
    events.append(tx, dispatch, Activity.QUEUED, Source.RUNNER, now, detail, content=kept)
    return waiting


def go_on(tx: Transaction, dispatch: Dispatch, now: datetime) -> Dispatch:
    """End a locked dispatch's wait, with the time that it had left."""
    working = restart_clock(dispatch, now - (dispatch.resumes_at or now))._replace(
        resumes_at=None, active_at=now
    )
    dispatches.save_if_pending(tx, working)
    detail = "again, after its wait for a usage limit"
    events.append(tx, dispatch, Activity.WORKING, Source.RUNNER, now, detail)
    return working


def begin_anew(tx: Transaction, dispatch: Dispatch, now: datetime) -> None:
    """With no session to resume, a new agent gets the brief. Let the hooks bind that one."""
    bindings.save(tx, bindings.Binding(dispatch.id))
    mark_delivered(tx, dispatch, "in its brief", Source.RUNNER, now)


def give_up(
    tx: Transaction, dispatch: Dispatch, why: str, cause: Cause, last_words: str, now: datetime
) -> Dispatch:
    """Fail a locked dispatch that waits, and return it as it ended."""
    keep_final_message(tx, dispatch, last_words, Source.RUNNER, now)
    agent_ended(tx, dispatch, "", why, Source.RUNNER, now, cause)
    return dispatches.get(tx, dispatch.id)


def prompt_to_go_on(tx: Transaction, dispatch: Dispatch, now: datetime) -> str:
    """For the session that was cut off, which still has its brief."""
    brief = tx.location.inherited().command("brief", dispatch.id)
    prompt = (
        f"[os-sdlc dispatch {dispatch.id}]\n"
        "A usage limit interrupted you. Go on from where you were, and end as your brief says. "
        f"`{brief}` prints it again."
    )
    return "\n\n".join(filter(None, (prompt, undelivered(tx, dispatch, Source.RUNNER, now))))
