"""The commands of the step loop. They are reached with or without click, so never import it."""

import os
from collections.abc import Sequence
from datetime import datetime

from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import as_problem, print_json, report, say
from os_sdlc.cli.replies import NOTHING_YET, brief_json, settlement
from os_sdlc.errors import LedgerReadOnly, Problem
from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import storable
from os_sdlc.ledger.location import locate
from os_sdlc.model import Dispatch, Source
from os_sdlc.model.steps import Step
from os_sdlc.system import inputs
from os_sdlc.workflow import steps, unstored
from os_sdlc.workflow.next_step import WAIT_SECONDS, after, ask
from os_sdlc.workflow.submissions import Submission, caller_in, submit

_WITHOUT_THE_LEDGER = (
    "end your final message with your handoff and the `verdict:` line that the brief gives"
)
# How the codes begin of failures after which the same handoff may yet be stored.
_NOT_THE_CALLERS_FAULT = ("ledger_", "bad_setting", "missing_extra", "system_error", "internal_")


def next_step(
    implementation_ids: Sequence[int],
    limit: int | None = None,
    wait: bool = False,
    timeout: float = WAIT_SECONDS,
    db: str | None = None,
    as_json: bool = False,
) -> None:
    if not implementation_ids and not locate(db).exists():
        report(as_json, {"steps": [], "held_back": [], "finished": []}, NOTHING_YET)
        return
    with opened(db) as (ledger, now):
        answer = ask(ledger, implementation_ids, limit, now, timeout if wait else 0)
    blocks = [steps.describe(answer["steps"]) or "No dispatch is open."]
    if held := answer["held_back"]:
        why = "--limit, or another machine"
        blocks.append(f"Not handed out ({why}): implementation {', '.join(map(str, held))}.")
    if finished := answer.get("finished"):
        blocks.append("Finished lately:\n" + "\n".join(each["instruction"] for each in finished))
    report(as_json, answer, "\n\n".join(blocks))


def subagent_start(
    dispatch_id: int,
    agent_id: str | None = None,
    transcript: str | None = None,
    db: str | None = None,
    as_json: bool = False,
) -> None:
    from os_sdlc.workflow.brief import brief
    from os_sdlc.workflow.starting import start_agent

    try:
        with opened(db) as (ledger, now), ledger.transaction() as tx:
            dispatch = start_agent(tx, dispatch_id, agent_id, transcript, os.environ, now)
            text = "" if isinstance(dispatch, Problem) else brief(tx, dispatch)
            tx.location.subfolder("handoffs")
    except LedgerReadOnly as problem:
        again = locate(db).command("brief", dispatch_id)
        problem.remedy += f"; or read the brief with `{again}`, and {_WITHOUT_THE_LEDGER}"
        raise
    if isinstance(dispatch, Problem):
        raise dispatch
    report(as_json, brief_json(dispatch, text), text)


def subagent_stop(
    dispatch_id: int,
    verdict: str | None = None,
    content: str | None = None,
    file: str | None = None,
    db: str | None = None,
    as_json: bool = False,
) -> None:
    caller = caller_in(os.environ)
    try:
        handoff = inputs.handed_in("handoff", content, file)
    except inputs.SilentPipe as silence:
        _store(Submission(dispatch_id, None, silence.so_far, caller, whole=False), db)
        raise
    dispatch, accepted, following = _store(Submission(dispatch_id, verdict, handoff, caller), db)
    reply = settlement(dispatch, accepted, following)
    lines = [steps.outcome_line(dispatch)]
    if not accepted:
        kept = " What you handed in is kept." if handoff.strip() else ""
        lines = [f"This changed nothing: it had ended already.{kept}", *lines]
    lines.append("Do no more work on it, and end your turn now.")
    if following:
        lines.append("Relay what follows in your final message. Do not carry it out yourself.\n")
    report(as_json, reply, "\n".join([*lines, steps.describe(reply["next"])]).rstrip())


def _store(submission: Submission, db: str | None) -> tuple[Dispatch, bool, list[Step]]:
    """Return the dispatch, whether this settled it, and the steps that follow."""
    recovered: list[Submission] = []
    created_at = None
    try:
        with opened(db, recovered=recovered.extend) as (ledger, now):
            with ledger.reading() as tx:  # a ledger that can't be written can often be read
                created_at = dispatches.get(tx, submission.dispatch_id).created_at
            with ledger.transaction() as tx:
                accepted, refusal = submit(tx, submission, now)
                dispatch = dispatches.get(tx, submission.dispatch_id)
                # The runner hands out its own work, when it has a job free for it.
                relays = submission.whole and not refusal and not dispatch.lock_path
                following = after(tx, dispatch, Source.AGENT, now) if relays else []
    except Exception as error:
        problem = as_problem(error)
        if isinstance(problem, LedgerReadOnly):
            problem.remedy += f"; or {_WITHOUT_THE_LEDGER}"
        if problem.code.startswith(_NOT_THE_CALLERS_FAULT) and submission.content.strip():
            problem.message += f". {_saved(submission, created_at, db)}"
        raise problem from None
    if refusal:
        raise refusal
    # Whoever runs it again after an outage is answered as if the first try had not been saved.
    repeated = submission._replace(content=storable(submission.content)) in recovered
    return dispatch, accepted or repeated, following


def _saved(submission: Submission, created_at: datetime | None, db: str | None) -> str:
    if path := unstored.save(locate(db), submission, created_at):
        return f"The handoff is saved in {path}; the next command that reaches the ledger stores it"
    return "The handoff could not be saved to a file either"


def status(everything: bool = False, db: str | None = None, as_json: bool = False) -> None:
    from os_sdlc.views.board import board

    if not locate(db).exists():
        report(as_json, {"implementations": [], "gates": []}, NOTHING_YET)
        return
    with opened(db, only_reads=True) as (ledger, now), ledger.reading() as tx:
        rows = board(tx, now, everything=everything)
    if as_json:
        print_json(rows)
    elif not any(rows.values()):
        say(NOTHING_YET)
    else:
        from os_sdlc.cli.screens import terminal

        terminal.show(terminal.board_lines(rows, now, terminal.width()))
