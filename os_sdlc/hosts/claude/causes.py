"""Why Claude Code failed, by the fields of its stream, its transcripts and its hooks."""

from os_sdlc.hosts import causes
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.model import Cause, Json

_STATUSES = {"rate_limit": 429, "authentication_failed": 401, "server_error": 500}


def cause_of(error: str | None, text: str = "") -> Cause | None:
    """From the `error` of a failed reply or of `StopFailure`, and the host's words beside it."""
    return _of_request(error or "", None, text).cause


def of_result(result: Json, failed_reply: Json, limit: Json, text: str) -> Diagnosis:
    """For a result that is an error. `limit` is the latest `rate_limit_info` in the stream."""
    subtype, reason = result.get("subtype"), result.get("terminal_reason")
    if subtype == "error_max_budget_usd" or reason == "budget_exhausted":
        return causes.OVER_BUDGET
    details = part(failed_reply, "api_error_params")
    if details.get("limit_kind") == "out_of_credits":
        return causes.NOTHING_LEFT_TO_SPEND
    error, status = text_at(failed_reply, "error"), result.get("api_error_status")
    if result.get("api_error") == "usage_limit_reached":
        status = 429
    failed_request = error or status or reason == "api_error"
    found = _of_request(error, status, text) if failed_request else causes.by_wording(text)
    limit = part(details, "rate_limit_info") or limit
    if found.cause != Cause.USAGE_LIMIT or limit.get("status") != "rejected":
        return found
    if limit.get("rateLimitType") == "overage":  # what is paid for beyond the plan
        return causes.NOTHING_LEFT_TO_SPEND
    resets_at = causes.time_at(limit.get("resetsAt"))
    return causes.LIMIT_THAT_RESETS._replace(resets_at=resets_at) if resets_at else found


def _of_request(error: str, status: object, text: str) -> Diagnosis:
    if error == "billing_error":
        return causes.NOTHING_LEFT_TO_SPEND
    return causes.by_status(_STATUSES.get(error, status), text)
