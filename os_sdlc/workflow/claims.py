"""One worker to a dispatch: claiming it, and binding a host's agent to it."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from os_sdlc.ledger import bindings, dispatches, events, markers
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Activity, Dispatch, Source, Worker
from os_sdlc.workflow.refusals import already_claimed, already_settled

RUNNER = "runner"  # the identity that the runner shares with the agents that it launches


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
    events.append(tx, dispatch, "claimed", source, now, claimed.claimed_by or "")
    if dispatch.worker == Worker.AGENT:
        from os_sdlc.workflow.telling import mark_delivered

        mark_delivered(tx, dispatch, "in its brief", source, now)
    return claimed


def free_wait(tx: Transaction, dispatch: Dispatch, why: str, source: Source, now: datetime) -> None:
    """Free a locked wait for the next claim. Its deadline runs on."""
    if dispatch.pending:
        left = dispatch._replace(activity=Activity.NOT_STARTED, claimed_by=None, lock_path=None)
        dispatches.save_if_pending(tx, left)
        events.append(tx, dispatch, "unattended", source, now, f"since {why}")


def _claim_unattended(
    tx: Transaction, dispatch: Dispatch, source: Source, now: datetime
) -> Dispatch:
    """If this restarted the clock, a wait that is cut off often enough would never end."""
    taken = dispatch._replace(activity=Activity.WORKING, claimed_by="")
    dispatches.save_if_pending(tx, taken)
    events.append(tx, dispatch, "taken_up", source, now)
    return taken


def start_clock(dispatch: Dispatch, now: datetime) -> Dispatch:
    return dispatch._replace(
        activity=Activity.WORKING,
        started_at=now,
        deadline_at=now + timedelta(seconds=dispatch.allowed_seconds or 0),
    )


def restart_clock(dispatch: Dispatch, waited: timedelta) -> Dispatch:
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
        events.append(tx, dispatch, "bound", source, now, binding.agent_id or "")
    if dispatch.pending and binding.agent_id:
        markers.mark(tx.location, binding.agent_id)
    if dispatch.started_at is None:
        dispatches.save_if_pending(tx, dispatch._replace(started_at=now, activity=Activity.WORKING))
    return binding


def set_activity(
    tx: Transaction, dispatch: Dispatch, activity: Activity, source: Source, now: datetime
) -> None:
    if dispatch.pending and dispatch.activity != activity:
        dispatches.save_if_pending(tx, dispatch._replace(activity=activity))
        events.append(tx, dispatch, activity, source, now)
