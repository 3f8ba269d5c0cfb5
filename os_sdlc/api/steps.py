"""The calls of the step loop: `next-step`, and what an agent reads and hands in."""

from collections.abc import Sequence
from datetime import datetime

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Brief, Handoff, Settled, settled
from os_sdlc.errors import LedgerReadOnly, Problem, WrongUsage, as_problem, refuse_together
from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.model import Dispatch, Source
from os_sdlc.model.phrases import WITHOUT_THE_LEDGER
from os_sdlc.model.replies import NextSteps
from os_sdlc.system.inputs import handed_in
from os_sdlc.workflow.engine.claims import start_agent
from os_sdlc.workflow.handoffs import spool
from os_sdlc.workflow.handoffs.submit import Submission, caller_in, submit
from os_sdlc.workflow.steps.next_step import hand_out_next, next_steps
from os_sdlc.workflow.steps.steps import dispatch_ref

# Prefixes of the error codes after which the handoff is saved to a file.
_NOT_THE_CALLERS_FAULT = ("ledger_", "bad_setting", "missing_extra", "system_error", "internal_")


def next_step(
    context: Context, ids: Sequence[int], limit: int | None, wait_seconds: float
) -> NextSteps:
    if not ids and not context.location.exists():
        return {"steps": [], "held_back": [], "finished": []}
    with context.opened() as (ledger, now):
        return next_steps(ledger, ids, limit, now, wait_seconds, context.directory)


def subagent_start(
    context: Context, dispatch_id: int, agent_id: str | None, transcript: str | None
) -> Brief:
    transcript = transcript and context.path(transcript)
    try:
        with context.opened(for_dispatch=dispatch_id) as (ledger, now), ledger.transaction() as tx:
            started = start_agent(tx, dispatch_id, agent_id, transcript, context.environment, now)
            if not isinstance(started, Problem):
                tx.location.subfolder("handoffs")
                return _brief(tx, started)
    except LedgerReadOnly as problem:
        again = context.command("brief", dispatch_id)
        problem.remedy += f"; or read the brief with `{again}`, and {WITHOUT_THE_LEDGER}"
        raise
    raise started


def brief(context: Context, dispatch_id: int, full: bool) -> Brief:
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        return _brief(tx, dispatches.get(tx, dispatch_id), full)


def _brief(tx: Transaction, dispatch: Dispatch, full: bool = False) -> Brief:
    from os_sdlc.workflow.briefs.brief import write_brief

    text = write_brief(tx, dispatch, full=full)
    return {**dispatch_ref(dispatch), "state": dispatch.shown_state, "brief": text}


def handoff(context: Context, dispatch_id: int) -> Handoff:
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        kept = handoffs.get(tx, dispatches.get(tx, dispatch_id).id)
    return {
        "dispatch_id": dispatch_id,
        "content": kept.content,
        "late_content": kept.late_content,
        "late_verdict": kept.late_verdict,
        "tested_commit": kept.tested_commit,
        "tested_dirty": kept.tested_dirty,
        "cost_usd": kept.cost_usd,
        "input_tokens": kept.input_tokens,
        "output_tokens": kept.output_tokens,
    }


def subagent_stop(
    context: Context, dispatch_id: int, verdict: str | None, content: str | None, file: str | None
) -> Settled:
    refuse_together(content=content, file=file)
    if content is None and file is None:
        raise WrongUsage("Give the handoff as content or as a file.")
    handoff = handed_in("handoff", content, file and context.path(file))
    return _store(
        context, Submission(dispatch_id, verdict, handoff, caller_in(context.environment))
    )


def keep_unfinished(context: Context, dispatch_id: int, so_far: str) -> None:
    """Keep what a pipe said before it fell silent. It settles nothing."""
    _store(
        context, Submission(dispatch_id, None, so_far, caller_in(context.environment), whole=False)
    )


def _store(context: Context, submission: Submission) -> Settled:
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
                relays = submission.whole and not refusal and not dispatch.is_supervised
                following = (
                    hand_out_next(tx, [dispatch.task_id], Source.AGENT, now) if relays else []
                )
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
    if path := spool.save(context.location, submission, created_at):
        return f"The handoff is saved in {path}; the next command that reaches the ledger stores it"
    return "The handoff could not be saved to a file either"
