"""Why Codex failed. Its stdout has only prose, and its rollout has the facts."""

from collections.abc import Iterable
from datetime import datetime
from itertools import takewhile

from os_sdlc.hosts import causes
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.model import Json

_BY_CODE = {
    "api_key_spend_limit_exceeded": causes.NOTHING_LEFT_TO_SPEND,
    "project_spend_limit_exceeded": causes.NOTHING_LEFT_TO_SPEND,
    "organization_spend_limit_exceeded": causes.NOTHING_LEFT_TO_SPEND,
    "session_budget_exceeded": causes.OVER_BUDGET,
    "unauthorized": causes.LOGGED_OUT,
    "server_overloaded": causes.API_ERROR,
    "internal_server_error": causes.API_ERROR,
    "bad_request": causes.API_ERROR,
}
_LIMITS = ("usage_limit_exceeded", "rate_limit_exceeded")
_OPENINGS = ("task_started", "turn_started")


def of_error(error: Json) -> Diagnosis:
    """For the `error` of the event that closes a turn."""
    code, message = error.get("codex_error_info"), text_at(error, "message")
    if isinstance(code, dict):  # one key, which says how the request failed
        status = part(code, next(iter(code), "")).get("http_status_code")
        return causes.by_status(status, message)
    if code in _LIMITS:  # spent credits have the same code
        return causes.by_status(429, message)
    return _BY_CODE.get(str(code)) or causes.by_wording(message)


def of_rollout(newest_first: Iterable[Json], message: str) -> Diagnosis:
    """For the turn that failed with this message. If the rollout lacks it, the message decides."""
    events = (part(each, "payload") for each in newest_first if each.get("type") == "event_msg")
    turn = list(takewhile(lambda event: event.get("type") not in _OPENINGS, events))
    errors = (part(event, "error") for event in turn)
    error = next((each for each in errors if each.get("message") == message), None)
    if error is None:
        return causes.by_wording(message)
    if not (found := of_error(error)).can_be_waited_out:
        return found
    limits = next(filter(None, (part(event, "rate_limits") for event in turn)), {})
    return found._replace(resets_at=_reset_of(limits))


def _reset_of(limits: Json) -> datetime | None:
    """When the last of the full windows opens again."""
    windows = (part(limits, name) for name in ("primary", "secondary"))
    resets = (causes.time_at(each.get("resets_at")) for each in windows if _is_full(each))
    return max(filter(None, resets), default=None)


def _is_full(window: Json) -> bool:
    used = window.get("used_percent")
    return isinstance(used, int | float) and used >= 100
