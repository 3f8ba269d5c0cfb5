"""One worker to a dispatch: claiming it, starting its clock, and waiting for a usage limit.

A dispatch that waits for a limit stays running, as `queued`, and its clock stands still. Its
deadline is then `resumes_at` plus the time that it has left, so `extend` needs no special case.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from os_sdlc.errors import Problem
from os_sdlc.hosts import DISPATCH, identity
from os_sdlc.ledger import bindings, dispatches, events, families, location, tasks
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Activity, Cause, Dispatch, EventKind, Source, Worker
from os_sdlc.text import timestamp
from os_sdlc.workflow.engine import callers
from os_sdlc.workflow.engine.refusals import already_claimed, already_settled, wrong_kind
from os_sdlc.workflow.engine.settle import fail_unstarted
from os_sdlc.workflow.handoffs.late import keep_final_message
from os_sdlc.workflow.handoffs.submit import agent_ended
from os_sdlc.workflow.steering.notes import mark_delivered, undelivered

RUNNER = "runner"  # the identity that the runner shares with the agents that it launches

_STOP = "do no work on it, and end your turn"


def claim(
    tx: Transaction, dispatch: Dispatch, identities: Sequence[str], source: Source, now: datetime
) -> Dispatch:
    """Claim a locked dispatch and restart its deadline. Its own worker may claim it again."""
    if not dispatch.pending:
        raise already_settled(tx, dispatch)
    if dispatch.claimed_by is not None:
        if dispatch.claimed_by in identities:
            return dispatch
        raise already_claimed(tx, dispatch)
    if dispatch.unattended:
        return _claim_unattended(tx, dispatch, source, now)
    claimed = start_clock(dispatch, now)._replace(claimed_by=next(iter(identities), ""))
    dispatches.save_if_pending(tx, claimed)
    events.append(tx, dispatch, EventKind.CLAIMED, source, now, claimed.claimed_by or "")
    if dispatch.worker == Worker.AGENT:
        mark_delivered(tx, dispatch, "in its brief", source, now)
    return claimed


def free_wait(tx: Transaction, dispatch: Dispatch, why: str, source: Source, now: datetime) -> None:
    """Free a locked wait, or a queued landing, for the next claim. Its deadline runs on."""
    if dispatch.pending:
        left = dispatch._replace(activity=Activity.NOT_STARTED, claimed_by=None, lock_path=None)
        dispatches.save_if_pending(tx, left)
        events.append(tx, dispatch, EventKind.UNATTENDED, source, now, f"since {why}")


def _claim_unattended(
    tx: Transaction, dispatch: Dispatch, source: Source, now: datetime
) -> Dispatch:
    """If this restarted the clock, a wait that is cut off often enough would never end."""
    taken = dispatch._replace(activity=Activity.WORKING, claimed_by="")
    dispatches.save_if_pending(tx, taken)
    events.append(tx, dispatch, EventKind.TAKEN_UP, source, now)
    return taken


def start_clock(dispatch: Dispatch, now: datetime) -> Dispatch:
    return dispatch._replace(
        activity=Activity.WORKING,
        started_at=now,
        deadline_at=now + timedelta(seconds=dispatch.allowed_seconds or 0),
    )


def with_a_new_deadline(dispatch: Dispatch, now: datetime) -> Dispatch:
    return dispatch._replace(deadline_at=start_clock(dispatch, now).deadline_at)


def resume_clock(dispatch: Dispatch, waited: timedelta) -> Dispatch:
    """Go on after a wait that is not charged to the deadline."""
    deadline = dispatch.deadline_at and dispatch.deadline_at + waited
    return dispatch._replace(activity=Activity.WORKING, deadline_at=deadline)


def bind(
    tx: Transaction, dispatch: Dispatch, seen: Binding, source: Source, now: datetime
) -> Binding:
    """Add what `seen` knows to a locked dispatch's binding, and mark the dispatch started."""
    binding = known = bindings.get(tx, dispatch.id)
    if known.agent_id and seen.agent_id not in (None, known.agent_id):
        binding = Binding(dispatch.id)  # all that was remembered is another agent's
    fields = ("host", "host_home", "session_id", "agent_id", "transcript")
    binding = binding._replace(**{name: new for name in fields if (new := getattr(seen, name))})
    if binding.transcript != known.transcript:
        binding = binding._replace(misses=0, search_at=None, seen_state=None, seen_at=None)
    if binding != known:
        bindings.save(tx, binding)
    if binding.host and binding.session_id != known.session_id:
        dispatches.set_session(tx, dispatch.id, binding.host, binding.session_id)
    if dispatch.pending and binding.agent_id != known.agent_id:
        events.append(tx, dispatch, EventKind.BOUND, source, now, binding.agent_id or "")
    if dispatch.pending and binding.agent_id:
        location.mark_agent(tx.location, binding.agent_id)
    if dispatch.started_at is None:
        dispatches.save_if_pending(tx, dispatch._replace(started_at=now, activity=Activity.WORKING))
    return binding


def set_activity(
    tx: Transaction, dispatch: Dispatch, activity: Activity, source: Source, now: datetime
) -> None:
    if dispatch.pending and dispatch.activity != activity:
        dispatches.save_if_pending(tx, dispatch._replace(activity=activity))
        events.append(tx, dispatch, EventKind(activity), source, now)


def start_agent(
    tx: Transaction,
    dispatch_id: int,
    agent_id: str | None,
    transcript: str | None,
    environment: Mapping[str, str],
    now: datetime,
) -> Dispatch | Problem:
    """Claim a dispatch for the calling agent, and note what will let us find its transcript.

    If its directory is lost, the dispatch fails. That is returned, so that it can be committed.
    """
    from os_sdlc.worktrees.registry import directory_error

    dispatch = dispatches.lock(tx, dispatch_id)
    if refusal := callers.identify(tx, environment).refusal_to_work_on(dispatch):
        raise refusal
    if dispatch.pending and dispatch.worker != Worker.AGENT:
        raise wrong_kind(tx, dispatch)
    own_id = identity.agent_id(environment)
    launched = environment.get(DISPATCH) == str(dispatch_id)
    identities = [each for each in (agent_id, own_id, launched and RUNNER) if each]
    dispatch = claim(tx, dispatch, identities, Source.AGENT, now)
    if trouble := directory_error(
        families.as_placed(tx, tasks.get(tx, dispatch.task_id)), tx.location
    ):
        fail_unstarted(dispatch_id, trouble, tx, now)
        return Problem(trouble.code, f"dispatch {dispatch_id} has failed: {trouble.message}", _STOP)
    set_activity(tx, dispatch, Activity.WORKING, Source.AGENT, now)

    # An id that came from the host, by a variable or a hook, is trusted over --agent-id.
    seen = Binding(
        dispatch_id,
        agent_id=own_id or bindings.get(tx, dispatch_id).agent_id or agent_id,
        transcript=transcript and os.path.abspath(transcript),
    )
    if found := identity.identities(environment):
        host, caller = found[0]
        seen = seen._replace(host=host.name, host_home=host.home(), session_id=caller.session_id)
    bind(tx, dispatch, seen, Source.AGENT, now)
    return dispatch


def wait_for_limit(
    tx: Transaction, dispatch: Dispatch, moment: datetime, now: datetime, last_words: str = ""
) -> Dispatch:
    """Begin a locked dispatch's wait, or move its end."""
    waiting = resume_clock(dispatch, moment - (dispatch.resumes_at or now))._replace(
        activity=Activity.QUEUED, resumes_at=moment
    )
    dispatches.save_if_pending(tx, waiting)
    detail = f"for a usage limit, until {timestamp(moment)}"
    kept = last_words.strip() or None
    events.append(tx, dispatch, EventKind.QUEUED, Source.RUNNER, now, detail, content=kept)
    return waiting


def end_limit_wait(tx: Transaction, dispatch: Dispatch, now: datetime) -> Dispatch:
    """End a locked dispatch's wait, with the time that it had left."""
    working = resume_clock(dispatch, now - (dispatch.resumes_at or now))._replace(
        resumes_at=None, active_at=now
    )
    dispatches.save_if_pending(tx, working)
    detail = "again, after its wait for a usage limit"
    events.append(tx, dispatch, EventKind.WORKING, Source.RUNNER, now, detail)
    return working


def begin_anew_after_limit(tx: Transaction, dispatch: Dispatch, now: datetime) -> None:
    """With no session to resume, a new agent gets the brief. Let the hooks bind that one."""
    bindings.save(tx, Binding(dispatch.id))
    mark_delivered(tx, dispatch, "in its brief", Source.RUNNER, now)


def give_up_limit_wait(
    tx: Transaction, dispatch: Dispatch, why: str, cause: Cause, last_words: str, now: datetime
) -> Dispatch:
    """Fail a locked dispatch that waits, and return it as it ended."""
    keep_final_message(tx, dispatch, last_words, Source.RUNNER, now)
    agent_ended(tx, dispatch, "", why, Source.RUNNER, now, cause)
    return dispatches.get(tx, dispatch.id)


def prompt_after_limit(tx: Transaction, dispatch: Dispatch, now: datetime) -> str:
    """For the session that was cut off, which still has its brief."""
    brief = tx.location.inherited().command("brief", dispatch.id)
    prompt = (
        f"{identity.marker(dispatch.id)}\n"
        "A usage limit interrupted you. Go on from where you were, and end as your brief says. "
        f"`{brief}` prints it again."
    )
    return "\n\n".join(filter(None, (prompt, undelivered(tx, dispatch, Source.RUNNER, now))))
