"""What a caller is told when a dispatch can't be claimed or settled as it asks."""

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import ERROR, Dispatch, Node, Worker


def already_settled(
    tx: Transaction, dispatch: Dispatch, advice: str = "stop, and do no work on it"
) -> Problem:
    subject = f"dispatch {dispatch.id}, of implementation {dispatch.implementation_id},"
    message = f"{subject} has already ended ({dispatch.reason or dispatch.verdict})"
    steps = tx.location.command("next-step", dispatch.implementation_id)
    return Problem("already_settled", message, f"{advice}; `{steps}` says what is next")


def already_claimed(tx: Transaction, dispatch: Dispatch) -> Problem:
    brief = tx.location.command("brief", dispatch.id)
    remedy = f"stop, and leave it to that worker; if you claimed it yourself, use `{brief}`"
    return Problem("already_claimed", f"dispatch {dispatch.id} already has a worker", remedy)


def wrong_kind(tx: Transaction, dispatch: Dispatch) -> Problem:
    command = tx.location.command
    if dispatch.worker == Worker.PERSON:
        what, remedy = "a question for a person", f"they can see it with: {command('status')}"
    elif dispatch.worker == Worker.CHILDREN:
        steps = command("next-step", dispatch.implementation_id)
        what, remedy = "work for children", f"see their steps: {steps}"
    elif dispatch.worker == Worker.COMMAND:
        what, remedy = "a command", f"run it: {command('gate', '--dispatch', dispatch.id)}"
    else:
        steps = command("next-step", dispatch.implementation_id)
        what, remedy = "work for an agent", f"see its step: {steps}"
    subject = f"dispatch {dispatch.id} ({dispatch.node})"
    message = f"{subject} is {what}, in implementation {dispatch.implementation_id}"
    if not dispatch.pending:  # most likely the id is wrong, and it belongs to some other task
        message += ", and has ended"
        remedy = f"see the ids of the open dispatches: {command('status')}"
    return Problem("wrong_kind", message, remedy)


def not_a_verdict(dispatch: Dispatch, node: Node, given: str | None, remedy: str) -> Problem:
    still = f"dispatch {dispatch.id} is still open"
    if not (given or "").strip():
        return Problem("missing_verdict", f"{node.name} needs a verdict; {still}", remedy)
    verdicts = ", ".join([*node.verdicts, ERROR])
    message = f"'{given}' is not a verdict of {node.name} ({verdicts}); {still}"
    return Problem("unknown_verdict", message, remedy)
