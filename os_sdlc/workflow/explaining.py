"""Why an implementation ended, or waits for a person: the dispatches that decided it."""

from collections.abc import Sequence

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    PASS,
    Dispatch,
    Implementation,
    ImplementationState,
    Reason,
    Worker,
    phrases,
)
from os_sdlc.system.logs import stderr_log_of
from os_sdlc.system.reading import stat_or_none
from os_sdlc.text import one_line

if TYPE_CHECKING:
    from os_sdlc.model.steps import EndedDispatch, Logs, Why

_EXCERPT_CHARACTERS = 200


def _ended(dispatch: Dispatch) -> "EndedDispatch":
    return {
        "dispatch_id": dispatch.id,
        "node": dispatch.node,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": dispatch.detail,
    }


def outcome_line(dispatch: Dispatch) -> str:
    return phrases.outcome_line(_ended(dispatch))


def why(
    tx: Transaction, implementation: Implementation, latest: Sequence[Dispatch] | None = None
) -> "list[Why]":
    """The deciding dispatches, oldest first; empty while it has neither ended nor put a question.

    `latest` is its latest visit's dispatches, if the caller has read them.
    """
    if latest is None:
        latest = dispatches.of_latest_visits(tx, [implementation.id])
    if implementation.state == ImplementationState.COMPLETE:
        deciding = _deciding(latest)
        if all(each.verdict == PASS for each in deciding):  # the last branch to pass ended it
            deciding = sorted(deciding, key=lambda each: each.settled_at or each.created_at)[-1:]
        return [_in_short(each) for each in deciding]
    if implementation.state == ImplementationState.CANCELLED:
        cancelled = (each for each in latest if each.reason == Reason.CANCELLED)
        ended_at = implementation.finished_at
        return [_in_short(each) for each in cancelled if each.settled_at == ended_at]
    if implementation.active and not any(
        each.pending and each.worker == Worker.PERSON for each in latest
    ):
        return []
    history = dispatches.history(tx, implementation.id)
    return [_in_full(tx, each) for each in _since_the_last_work(history)]


def _since_the_last_work(history: Sequence[Dispatch]) -> list[Dispatch]:
    """The last work that was done, then the answers and the refused visits that followed it."""
    work = [
        each
        for each in history
        if each.worker != Worker.PERSON and each.reason != Reason.MAX_VISITS_EXCEEDED
    ]
    last = work[-1] if work else None
    # Keep each node's newest dispatch, so that an accepted late handoff replaces the failure.
    branches = {each.node: each for each in work if last and each.visit == last.visit}
    since = (each for each in history if not each.pending and (not last or each.id > last.id))
    following = {each.node: each for each in since}
    return sorted([*_deciding(list(branches.values())), *following.values()])


def _deciding(visit: Sequence[Dispatch]) -> list[Dispatch]:
    """The branches that did not pass; if every one passed, all of them."""
    ended = [each for each in visit if not each.pending]
    return [each for each in ended if each.verdict != PASS] or ended


def _in_short(dispatch: Dispatch) -> "Why":
    return {
        **_ended(dispatch),
        "summary": outcome_line(dispatch),
        "excerpt": None,
        "handoff_command": None,
        "log": None,
        "stderr_log": None,
    }


def _in_full(tx: Transaction, dispatch: Dispatch) -> "Why":
    """With an excerpt of its handoff, and where to read more."""
    found, kept = _in_short(dispatch), handoffs.get(tx, dispatch.id)
    if kept.content or kept.late_content:
        found["handoff_command"] = tx.location.command("handoff", dispatch.id)
    # After `agent_error`, the detail quotes the handoff already.
    if kept.content and dispatch.reason != Reason.AGENT_ERROR:
        text = _last_output(kept.content) if dispatch.worker == Worker.COMMAND else kept.content
        found["excerpt"] = one_line(text, _EXCERPT_CHARACTERS) or None
    return {**found, **logs_of(dispatch)} if dispatch.reason else found


def _last_output(report: str) -> str:
    """The last line that a command printed; if none ran, the remedy in the report."""
    output, _, last = report.rpartition("\n")
    if last.startswith(("[Exit ", "[Stopped")):
        return output.rstrip().rpartition("\n")[2]
    return next((line for line in report.splitlines() if line.startswith("fix: ")), "")


def logs_of(dispatch: Dispatch) -> "Logs":
    """Its log, and the file beside it that holds its agent's stderr, unless that is empty."""
    stderr = None
    if dispatch.worker == Worker.AGENT and dispatch.log_path:
        path = stderr_log_of(dispatch.log_path)
        status = stat_or_none(path)
        stderr = path if status and status.st_size else None
    return {"log": dispatch.log_path, "stderr_log": stderr}
