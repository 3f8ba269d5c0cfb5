"""Why an implementation ended, or waits for a person: the steps that decided it."""

from collections.abc import Sequence

from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import PASS, Dispatch, Implementation, ImplementationState, Json, Reason, Worker
from os_sdlc.text import one_line
from os_sdlc.transcripts.records import modified

_EXCERPT_CHARACTERS = 200


def outcome_line(dispatch: Dispatch) -> str:
    """Always one line, so that a name or a detail can't pass for the text around it."""
    subject = f"Dispatch {dispatch.id} ({one_line(dispatch.node)})"
    detail = one_line(dispatch.detail or "", 1000)
    if dispatch.reason:
        return f"{subject} failed with {dispatch.reason}: {detail.rstrip('.')}."
    verdict = one_line(dispatch.verdict or "")
    return f"{subject} ended with the verdict {verdict}{detail and f' ({detail})'}."


def why(
    tx: Transaction, implementation: Implementation, latest: Sequence[Dispatch] | None = None
) -> list[Json]:
    """The deciding steps, oldest first; empty while it has neither ended nor put a question.

    `latest` is its latest visit's dispatches, if the caller has read them.
    """
    if latest is None:
        latest = dispatches.of_latest_visits(tx, [implementation.id])
    if implementation.state == ImplementationState.COMPLETE:
        telling = _telling(latest)
        if all(each.verdict == PASS for each in telling):  # the last branch to pass ended it
            telling = sorted(telling, key=lambda each: each.settled_at or each.created_at)[-1:]
        return [_fields(each) for each in telling]
    if implementation.state == ImplementationState.CANCELLED:
        cancelled = (each for each in latest if each.reason == Reason.CANCELLED)
        ended_at = implementation.finished_at
        return [_fields(each) for each in cancelled if each.settled_at == ended_at]
    if implementation.active and not any(
        each.pending and each.worker == Worker.PERSON for each in latest
    ):
        return []
    history = dispatches.history(tx, implementation.id)
    return [_fields(each) | _what_it_left(tx, each) for each in _since_the_last_work(history)]


def _since_the_last_work(history: Sequence[Dispatch]) -> list[Dispatch]:
    """The last work that was done, then the answers and the refused visits that followed it."""
    work = [
        each
        for each in history
        if each.worker != Worker.PERSON and each.reason != Reason.MAX_VISITS_EXCEEDED
    ]
    last = work[-1] if work else None
    # Each node counts once, by its newest dispatch: an accepted handoff stands for the failed one.
    branches = {each.node: each for each in work if last and each.visit == last.visit}
    since = (each for each in history if not each.pending and (not last or each.id > last.id))
    following = {each.node: each for each in since}
    return sorted([*_telling(list(branches.values())), *following.values()])


def _telling(visit: Sequence[Dispatch]) -> list[Dispatch]:
    """A branch that passed decided nothing, unless all did."""
    ended = [each for each in visit if not each.pending]
    return [each for each in ended if each.verdict != PASS] or ended


def _fields(dispatch: Dispatch) -> Json:
    return {
        "dispatch_id": dispatch.id,
        "node": dispatch.node,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "detail": dispatch.detail,
        "summary": outcome_line(dispatch),
        **dict.fromkeys(("excerpt", "handoff_command", "log", "stderr_log")),
    }


def _what_it_left(tx: Transaction, dispatch: Dispatch) -> Json:
    kept = handoffs.get(tx, dispatch.id)
    left: Json = {}
    if kept.content or kept.late_content:
        left["handoff_command"] = tx.location.command("handoff", dispatch.id)
    if kept.content and dispatch.reason != Reason.AGENT_ERROR:  # its detail is that already
        text = _last_output(kept.content) if dispatch.worker == Worker.COMMAND else kept.content
        left["excerpt"] = one_line(text, _EXCERPT_CHARACTERS) or None
    if dispatch.reason:
        left |= logs_of(dispatch)
    return left


def _last_output(report: str) -> str:
    """A command's report ends with a line of ours, which gives its exit status."""
    return report.rpartition("\n")[0].rstrip().rpartition("\n")[2]


def logs_of(dispatch: Dispatch) -> Json:
    """Its log, and the file beside it that holds its agent's stderr, unless that is empty."""
    stderr = None
    if dispatch.worker == Worker.AGENT and dispatch.log_path:
        path = f"{dispatch.log_path.removesuffix('.log')}.stderr.log"
        status = modified(path)
        stderr = path if status and status.st_size else None
    return {"log": dispatch.log_path, "stderr_log": stderr}


def with_excerpt(step: Json) -> str:
    said = f' It said: "{step["excerpt"]}"' if step["excerpt"] else ""
    return f"{step['summary']}{said}"


def in_words(steps: Sequence[Json]) -> str:
    """What `why` found, as running text."""
    sentences = []
    for step in steps:
        rest = "all of it" if step["excerpt"] else "what it said"
        sentences += [
            with_excerpt(step),
            step["handoff_command"] and f"`{step['handoff_command']}` prints {rest}.",
            step["log"] and f"Its log is `{step['log']}`.",
            step["stderr_log"] and f"Its stderr is in `{step['stderr_log']}`.",
        ]
    return " ".join(filter(None, sentences))
