"""Telling a person, through their own OS_SDLC_NOTIFY command."""

import json
import os

from os_sdlc.ledger import dispatches, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import PASS, Dispatch, State
from os_sdlc.workflow.explaining import why


def alert(
    tx: Transaction,
    implementation_id: int,
    event: str,
    waiting: Dispatch | None = None,
    detail: str | None = None,
) -> None:
    """Run the command once this transaction commits; so only the winner of a race runs it."""
    if not (command := os.environ.get("OS_SDLC_NOTIFY")):
        return
    implementation = implementations.get(tx, implementation_id)
    latest = dispatches.of_latest_visits(tx, [implementation_id])
    dispatch = waiting or max(latest, key=_severity)
    payload = {
        "event": event,
        "implementation_id": implementation.id,
        "implementation_state": implementation.state,
        "task": implementation.task,
        "map": implementation.map_name,
        "key": implementation.key,
        "repository": implementation.repository,
        "directory": implementation.directory,
        "base": implementation.base,
        "landed_commit": implementation.landed_commit,
        "node": dispatch.node,
        "dispatch_id": dispatch.id,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "detail": detail or dispatch.detail,
        "why": why(tx, implementation, latest),
    }
    tx.after_commit.append(lambda: _launch(command, json.dumps(payload), tx))


def _severity(dispatch: Dispatch) -> tuple[bool, bool, int]:
    return dispatch.state == State.FAILED, dispatch.verdict != PASS, dispatch.id


def _launch(command: str, payload: str, tx: Transaction) -> None:
    import subprocess
    import tempfile

    from os_sdlc.system.descendants import MARKS_VARIABLE
    from os_sdlc.workflow.callers import identifying_variables

    # The command is the person's, even if an agent made the change, and must outlive that agent.
    agents = (*identifying_variables(), MARKS_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in agents}
    # With files for its streams and a session of its own, it can't block us or our caller.
    try:
        logs = tx.location.subfolder("logs")
        with tempfile.TemporaryFile(dir=logs) as stdin, open(f"{logs}/notify.log", "ab") as log:
            stdin.write(payload.encode() + b"\n")
            stdin.seek(0)
            subprocess.Popen(
                command,
                shell=True,
                env=environment,
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
    except OSError as error:
        tx.warn(f"OS_SDLC_NOTIFY did not start: {error}")
