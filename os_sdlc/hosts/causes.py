"""What lay behind a host's failure, by what all hosts have: an HTTP status, and error text."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from os_sdlc.model import Cause


class Diagnosis(NamedTuple):
    """The fields of a `Report` that explain its error."""

    cause: Cause | None = None
    can_be_waited_out: bool = False
    resets_at: datetime | None = None


UNEXPLAINED = Diagnosis()
LIMIT_THAT_RESETS = Diagnosis(Cause.USAGE_LIMIT, can_be_waited_out=True)
NOTHING_LEFT_TO_SPEND = Diagnosis(Cause.USAGE_LIMIT)
LOGGED_OUT = Diagnosis(Cause.LOGGED_OUT)
API_ERROR = Diagnosis(Cause.API_ERROR)
OVER_BUDGET = Diagnosis(Cause.BUDGET)

SPENT_WORDS = (
    r"out of (extra usage|(usage )?credits)|credit balance|(insufficient_)?quota"
    r"|exceeded your current quota"
    r"|(hit your (\w+ )?)?spend(ing)? (cap|limit)|specified (\w+ )?API usage limits?"
)
LIMIT_WORDS = (
    r"429|rate[ _-]limit(ed|_error|_exceeded)?|usage[ _]limit(_reached)?|hit your .{0,20}limit"
    r"|(session|daily|weekly|monthly|\d+-hour) limit reached"
)
_PROOF = r"(token|api[ _-]?key|credentials?|login|authentication)"
LOGIN_WORDS = (
    r"not (logged|signed) in|not authenticated|unauthenticated|(been|were|are) (logged|signed) out"
    r"|(log|sign)[ -]?in (again|(is )?required)|please (log|sign)[ -]?in|re-?authenticate"
    r"|run [`'\"]?(/|\w+ (auth )?)login|failed to (authenticate|refresh (\w+ ){0,2}token)"
    r"|authentication[ _](error|failed|(is )?required)|invalid_(grant|token)|api_key_invalid"
    r"|(invalid|incorrect|expired|revoked|bad|missing)[ _]"
    r"((x-)?api[ _-]?key|credentials|authentication|(access|o?auth|bearer|refresh)[ _]token)"
    r"|(expired|revoked)[ _]token|no api key"
    rf"|{_PROOF}[ _]((has|have|is|are|was|were) )?(been |already )?"
    r"(expired|revoked|invalid(ated)?|not valid|no longer valid)"
    r"|token (could not be refreshed|(was|has) already (been )?used)|your session (has )?expired"
)
# The first that matches decides: spent credits come with a 429 too.
_WORDINGS = (
    (SPENT_WORDS, NOTHING_LEFT_TO_SPEND),
    (LIMIT_WORDS, LIMIT_THAT_RESETS),
    (r"budget reached|reached maximum budget", OVER_BUDGET),
    (rf"401|unauthori[sz]ed|session (has )?expired|{LOGIN_WORDS}", LOGGED_OUT),
    (
        r"API error|overloaded(_error)?|at capacity|high demand|unexpected status \d+"
        r"|stream disconnected|exceeded retry limit|invalid_request_error",
        API_ERROR,
    ),
)


def whole(words: str) -> str:
    """A pattern for the words by themselves, and not in a path such as `quota.py:429`."""
    return rf"(?<![\w./:-])({words})(?![\w/]|\.\w)"


def _says(words: str, error: str) -> bool:
    return bool(re.search(whole(words), error, re.IGNORECASE))


def by_wording(error: str) -> Diagnosis:
    """`error` must be the host's own text: an agent may write any of these words."""
    return next((each for words, each in _WORDINGS if _says(words, error)), UNEXPLAINED)


def by_status(status: object, error: str) -> Diagnosis:
    """For a failed request. Only the words tell a spend cap or a bad key from another 400."""
    worded = by_wording(error)
    if status == 401 or (status in (400, 403) and _says(LOGIN_WORDS, error)):
        return LOGGED_OUT
    if worded == NOTHING_LEFT_TO_SPEND or (worded.cause and not isinstance(status, int)):
        return worded
    return LIMIT_THAT_RESETS if status == 429 else API_ERROR


def time_at(unix_seconds: object) -> datetime | None:
    if not isinstance(unix_seconds, int | float) or unix_seconds <= 0:
        return None
    try:
        return datetime.fromtimestamp(unix_seconds, UTC)
    except (ValueError, OverflowError, OSError):
        return None
