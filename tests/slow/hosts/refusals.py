"""Replies by which a scripted API refuses a request, each in the form that its host expects.

Claude Code takes a 429 for a plan's limit only after `Stage.use_a_plan`.
"""

from dataclasses import dataclass

_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def _error(kind, message, **more):
    return {"type": kind, "message": message, **more}


def _unified(fields):
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()}


class Refusal:
    def response(self, host):
        """The status, the body's `error`, and the headers."""
        raise NotImplementedError


@dataclass
class Fail(Refusal):
    status: int

    def response(self, host):
        kind = _TYPES.get(self.status, "api_error")
        more = {"code": self.status, "status": "INVALID_ARGUMENT"} if host == "gemini" else {}
        return self.status, _error(kind, f"scripted error {self.status}", **more), {}


@dataclass
class RetryAfter(Refusal):
    seconds: int

    def response(self, host):
        delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo"}
        details = [{**delay, "retryDelay": f"{self.seconds}s"}]
        more = {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": details}
        error = _error("rate_limit_error", "Slow down.", **more if host == "gemini" else {})
        return 429, error, {"Retry-After": self.seconds}


@dataclass
class PlanLimit(Refusal):
    resets_at: int  # in Unix seconds

    def response(self, host):
        if host == "claude":
            limit = {"status": "rejected", "reset": self.resets_at}
            headers = _unified({**limit, "representative-claim": "five_hour"})
            return 429, _error("rate_limit_error", "Refused."), headers
        window = {"used-percent": 100, "window-minutes": 300, "reset-at": self.resets_at}
        headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
        return 429, _error("usage_limit_reached", "Refused.", resets_at=self.resets_at), headers


class SpentCredits(Refusal):
    def response(self, host):
        if host == "claude":
            overage = {"overage-status": "rejected", "overage-disabled-reason": "out_of_credits"}
            headers = _unified({"status": "rejected", "representative-claim": "overage", **overage})
            return 429, _error("rate_limit_error", "Refused."), headers
        headers = {"x-codex-rate-limit-reached-type": "workspace_owner_credits_depleted"}
        return 429, _error("usage_limit_reached", "Refused."), headers


class SpendCap(Refusal):
    def response(self, host):
        if host == "claude":
            message = "You have reached your specified API usage limits."
            return 400, _error("invalid_request_error", message), {}
        return (
            429,
            _error("insufficient_quota", "Refused.", code="project_spend_limit_exceeded"),
            {},
        )


class LostLogin(Refusal):
    def response(self, host):
        return 401, _error("authentication_error", "The token has expired."), {}


class Overloaded(Refusal):
    def response(self, host):
        if host == "claude":
            return 529, _error("overloaded_error", "Overloaded"), {}
        return 503, _error("server_error", "Overloaded", code="server_is_overloaded"), {}
