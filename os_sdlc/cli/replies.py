"""The replies that several commands share."""

from collections.abc import Sequence

from os_sdlc.model import Dispatch, Json
from os_sdlc.model.steps import Step
from os_sdlc.workflow import steps
from os_sdlc.workflow.work_location import with_work_location

NOTHING_YET = (
    "Nothing has been started here. Begin with a task, as in: os-sdlc start 'Add a README'"
)


def brief_json(dispatch: Dispatch, text: str) -> Json:
    return {**steps.identify(dispatch), "state": dispatch.shown_state, "brief": text}


def outcome_fields(dispatch: Dispatch, accepted: bool) -> Json:
    return {
        "dispatch_id": dispatch.id,
        "implementation_id": dispatch.implementation_id,
        "accepted": accepted,
        "state": dispatch.shown_state,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "detail": dispatch.detail,
    }


def settlement(dispatch: Dispatch, accepted: bool, following: Sequence[Step]) -> Json:
    return {**outcome_fields(dispatch, accepted), "next": with_work_location(following)}


def settlement_text(dispatch: Dispatch, reply: Json) -> str:
    return f"{steps.outcome_line(dispatch)}\n\n{steps.describe(reply['next'])}".rstrip()
