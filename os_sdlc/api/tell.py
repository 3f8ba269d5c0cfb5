"""`tell`."""

import os

from os_sdlc.api.context import Context
from os_sdlc.api.describing import standing
from os_sdlc.api.replies import Told
from os_sdlc.errors import WrongUsage
from os_sdlc.ledger import dispatches
from os_sdlc.model import Worker
from os_sdlc.system.inputs import handed_in
from os_sdlc.workflow import callers, telling


def tell(context: Context, implementation_id: int, text: str) -> Told:
    if not (note := handed_in("note", text, None)).strip():
        raise WrongUsage("The note is blank.")
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        caller = callers.identify_steering(tx, os.environ, "tell")
        told = telling.tell(tx, caller, implementation_id, note, now)
        # An agent that has yet to claim its dispatch will find the note in its brief.
        briefed = [
            each
            for task in told
            for each in dispatches.open_in(tx, task)
            if each.worker == Worker.AGENT and each.started_at
        ]
        running = [each.id for each in briefed if telling.can_be_reached(tx, each)]
        unreached = [
            each.id for each in briefed if each.id not in running and each.claimed_by is not None
        ]
    return {**standing(told[0]), "running": running, "advice": _advice(unreached)}


def _advice(unreached: list[int]) -> str | None:
    if not unreached:
        return None
    return (
        f"No hook has heard from the agent of dispatch {', '.join(map(str, unreached))}, so don't "
        "count on it to get the note. A host may run only hooks that you trust, and "
        "--agent-command has none. `os-sdlc doctor` checks the hooks."
    )
