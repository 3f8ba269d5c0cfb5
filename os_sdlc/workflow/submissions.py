"""What one call of `subagent-stop` asks for. Stored at once or later, it comes through here."""

from collections.abc import Mapping
from datetime import datetime

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.ledger import dispatches, events
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Source
from os_sdlc.workflow import callers
from os_sdlc.workflow.settling import Receipt, hand_in


class Submission(NamedTuple):
    dispatch_id: int
    verdict: str | None
    content: str
    caller: dict[str, str]  # the variables that say which agent it came from
    whole: bool = True  # false if its pipe fell silent: it is kept, and settles nothing


def caller_in(environment: Mapping[str, str]) -> dict[str, str]:
    names = callers.identifying_variables()
    return {name: environment[name] for name in names if name in environment}


def submit(tx: Transaction, submission: Submission, now: datetime) -> Receipt:
    dispatch, content = dispatches.lock(tx, submission.dispatch_id), submission.content
    if refusal := callers.identify(tx, submission.caller).refusal_to_work_on(dispatch):
        if content.strip():  # not as a late handoff, which a person would be offered to accept
            detail = "refused: it came from an agent of another step"
            events.append(tx, dispatch, "content_kept", Source.AGENT, now, detail, content=content)
        return Receipt(False, refusal)
    if submission.whole:
        return hand_in(tx, dispatch, submission.verdict, content, now)
    from os_sdlc.workflow.late_handoffs import keep_late

    keep_late(tx, dispatch, content, None, Source.AGENT, now)
    return Receipt(False)
