"""What lay behind an agent's error. No agent gives that, or a limit's reset, as a field."""

import json
import re
from datetime import datetime, timedelta

from os_sdlc.hosts import causes
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.model import Json
from os_sdlc.text import one_line

_LOGIN_NEEDED = -32000
_RETRY = r"(?:retry|reset|try again) (?:after|in) ((?:[\d.]{1,9} ?[hms][a-z]*,? ?)+)"
_OF_ITS_OWN_FILES = r"\b(ENOSPC|EACCES|EPERM|EROFS|ENOENT|EMFILE)\b"
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def words_of(error: Json) -> str:
    data = error.get("data")
    details = text_at(part(error, "data"), "details") or (json.dumps(data) if data else "")
    message = text_at(error, "message")
    is_news = details and message != details and "errorName" not in details
    return one_line(f"{message}: {details}" if is_news else message or "an unnamed error", 1000)


def diagnosis_of(error: Json, now: datetime) -> Diagnosis:
    """For the error that answered a prompt."""
    if error.get("code") == _LOGIN_NEEDED:
        return causes.LOGGED_OUT
    code, words = error.get("code"), f"{words_of(error)} {json.dumps(error.get('data'))[:2000]}"
    if re.search(_OF_ITS_OWN_FILES, words):
        return causes.UNEXPLAINED
    status = code if isinstance(code, int) and code > 0 else None
    diagnosis = causes.by_status(status, words)
    if wait := re.search(_RETRY, words, re.IGNORECASE):
        spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", wait[1].lower())
        seconds = sum(float(count) * _SECONDS.get(unit, 0) for count, unit in spans)
        if diagnosis.cause == causes.LIMIT_THAT_RESETS.cause and seconds < 366 * 86400:
            return causes.LIMIT_THAT_RESETS._replace(resets_at=now + timedelta(seconds=seconds))
    return diagnosis


def diagnosis_at_the_start(error: Json) -> Diagnosis:
    """For an error before any prompt, when the model's API has not been asked."""
    return causes.LOGGED_OUT if error.get("code") == _LOGIN_NEEDED else causes.UNEXPLAINED
