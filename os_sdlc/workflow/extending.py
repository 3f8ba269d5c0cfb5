"""Giving a dispatch more time."""

from datetime import datetime, timedelta

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, events
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    MAX_MINUTES,
    Dispatch,
)
from os_sdlc.text import timestamp
from os_sdlc.workflow.callers import Caller
from os_sdlc.workflow.refusals import already_settled


def extend(
    tx: Transaction, caller: Caller, dispatch_id: int, minutes: float, now: datetime
) -> Dispatch:
    dispatch = dispatches.lock(tx, dispatch_id)
    caller.may_steer(dispatch.implementation_id, "extend")
    if not dispatch.pending:
        raise already_settled(tx, dispatch, "it is too late to extend it")
    if not (dispatch.deadline_at and dispatch.allowed_seconds):
        message = f"dispatch {dispatch_id} has no deadline"
        raise Problem("no_deadline", message, "leave it: it waits for as long as it takes")
    if not 0 < minutes <= MAX_MINUTES or dispatch.allowed_seconds / 60 > 10 * MAX_MINUTES:
        message = f"can't extend a deadline by {minutes:g} minutes"
        raise Problem(
            "bad_minutes", message, f"give a number above 0, up to {MAX_MINUTES} (a year)"
        )
    deadline = dispatch.deadline_at + timedelta(minutes=minutes)
    # The allowance grows too, or a claim, which restarts the clock, would undo this.
    allowed = dispatch.allowed_seconds + minutes * 60
    dispatch = dispatch._replace(deadline_at=deadline, allowed_seconds=allowed)
    dispatches.save_if_pending(tx, dispatch)
    events.append(tx, dispatch, "extended", caller.source, now, f"to {timestamp(deadline)}")
    return dispatch
