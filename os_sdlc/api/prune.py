"""`prune`."""

import os

from os_sdlc.api.context import Context
from os_sdlc.api.periods import start_of
from os_sdlc.api.replies import Pruned
from os_sdlc.workflow import callers
from os_sdlc.workflow.pruning import Pruner


def prune(context: Context, older_than: str, dry_run: bool) -> Pruned:
    start_of(older_than, context.now, "--older-than")  # a bad period is refused with no ledger too
    if not context.location.exists():
        return {"implementations": [], "dry_run": dry_run}
    with context.opened() as (ledger, now):
        with ledger.reading() as tx:
            caller = callers.identify_steering(tx, os.environ, "prune")
        pruned = Pruner(ledger, caller.source, now, dry_run).prune(start_of(older_than, now))
    return {
        "implementations": [
            {
                "implementation_id": each.implementation_id,
                "worktree": each.worktree,
                "branch": each.branch,
                "logs": list(each.logs),
                "kept": each.kept,
            }
            for each in pruned
        ],
        "dry_run": dry_run,
    }
