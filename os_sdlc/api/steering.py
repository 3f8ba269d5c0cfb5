"""What a person does to a task: `extend`, `cancel`, `release`."""

import os
from collections.abc import Sequence

from os_sdlc.api.context import Context
from os_sdlc.api.describing import standing
from os_sdlc.api.replies import Cancelled, Released
from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model.steps import DispatchRef
from os_sdlc.workflow import callers, cancelling, extending, releasing, steps
from os_sdlc.workflow.particulars import dispatch_ref


def _caller(tx: Transaction, command: str) -> callers.Caller:
    return callers.identify_steering(tx, os.environ, command)


def extend(context: Context, dispatch_id: int, minutes: float) -> DispatchRef:
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        return dispatch_ref(extending.extend(tx, _caller(tx, "extend"), dispatch_id, minutes, now))


def cancel(context: Context, implementation_id: int) -> Cancelled:
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        changed = cancelling.cancel(tx, _caller(tx, "cancel"), implementation_id, now)
        implementation = implementations.get(tx, implementation_id)
        closing = steps.steps_of(tx, implementation, now)
    [step] = steps.with_work_location(closing, context.directory)
    return {
        **standing(implementation),
        "changed": changed,
        "stop_first": step["stop_first"],
        "instruction": step["instruction"],
    }


def release(context: Context, implementation_ids: Sequence[int], force: bool) -> Released:
    with context.opened() as (ledger, now):
        with ledger.reading() as tx:
            named = [implementations.get(tx, id) for id in dict.fromkeys(implementation_ids)]
            caller = _caller(tx, "release")
        for each in named:
            caller.may_steer(each.id, "release")
        discarded = releasing.release(ledger, named, caller.source, now, force=force)
    return {
        "implementations": [
            {
                **standing(each),
                "worktree": each.worktree,
                "released": each.id in discarded,
                "discarded": discarded.get(each.id, []),
            }
            for each in named
        ]
    }
