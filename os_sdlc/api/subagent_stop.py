"""`subagent-stop`. If the ledger can't take the handoff, it is saved to a file."""

import os
from datetime import datetime

from os_sdlc.api.context import Context
from os_sdlc.api.describing import settled
from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import LedgerReadOnly, WrongUsage, as_problem, refuse_together
from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import storable
from os_sdlc.model import Source
from os_sdlc.model.phrases import WITHOUT_THE_LEDGER
from os_sdlc.system.inputs import handed_in
from os_sdlc.workflow import unstored
from os_sdlc.workflow.following import after
from os_sdlc.workflow.submissions import Submission, caller_in, submit

if TYPE_CHECKING:
    from os_sdlc.api.replies import Settled

# Prefixes of the error codes after which the handoff is saved to a file.
_NOT_THE_CALLERS_FAULT = ("ledger_", "bad_setting", "missing_extra", "system_error", "internal_")


def subagent_stop(
    context: Context, dispatch_id: int, verdict: str | None, content: str | None, file: str | None
) -> "Settled":
    refuse_together(content=content, file=file)
    if content is None and file is None:
        raise WrongUsage("Give the handoff as content or as a file.")
    handoff = handed_in("handoff", content, file and context.path(file))
    return _store(context, Submission(dispatch_id, verdict, handoff, caller_in(os.environ)))


def keep_unfinished(context: Context, dispatch_id: int, so_far: str) -> None:
    """Keep what a pipe said before it fell silent. It settles nothing."""
    _store(context, Submission(dispatch_id, None, so_far, caller_in(os.environ), whole=False))


def _store(context: Context, submission: Submission) -> "Settled":
    recovered: list[Submission] = []
    created_at = None
    try:
        id = submission.dispatch_id
        with context.opened(stalls=False, for_dispatch=id, recovered=recovered.extend) as (
            ledger,
            now,
        ):
            with ledger.reading() as tx:  # a ledger that can't be written can often be read
                created_at = dispatches.get(tx, id).created_at
            with ledger.transaction() as tx:
                accepted, refusal = submit(tx, submission, now)
                dispatch = dispatches.get(tx, id)
                # The runner hands out its own work, when it has a job free for it.
                relays = submission.whole and not refusal and not dispatch.lock_path
                following = after(tx, dispatch, Source.AGENT, now) if relays else []
    except Exception as error:
        problem = as_problem(error)
        if isinstance(problem, LedgerReadOnly):
            problem.remedy += f"; or {WITHOUT_THE_LEDGER}"
        if problem.code.startswith(_NOT_THE_CALLERS_FAULT) and submission.content.strip():
            problem.message += f". {_saved(context, submission, created_at)}"
        raise problem from None
    if refusal:
        raise refusal
    # If the sweep has just stored this same handoff from its file, it counts as accepted.
    repeated = submission._replace(content=storable(submission.content)) in recovered
    return settled(context, dispatch, accepted or repeated, following)


def _saved(context: Context, submission: Submission, created_at: datetime | None) -> str:
    if path := unstored.save(context.location, submission, created_at):
        return f"The handoff is saved in {path}; the next command that reaches the ledger stores it"
    return "The handoff could not be saved to a file either"
