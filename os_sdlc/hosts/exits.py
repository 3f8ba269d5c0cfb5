"""What a program's exit says, when all that we know of it is a status and plain text."""

import os
import re
from datetime import UTC, datetime

from os_sdlc.hosts import causes
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.session import Report
from os_sdlc.model import Cause

_LIMIT = causes.whole(f"{causes.SPENT_WORDS}|{causes.LIMIT_WORDS}")
# Stdout is also where an agent talks, so there the words must open a line, as an error's do.
_LEAD_IN = r"(API error: .{0,200}|error: )?(you['\u2019]ve |you have |you |your )?"
_OPENS_A_LINE = f"(?m)^{_LEAD_IN}{_LIMIT}"
_RESET = r"resets_at: *([0-9]{1,12})(\.[0-9]+)?"


def explain(report: Report, status: int, stderr_tail: str) -> Report:
    diagnosis = _given_in(report) or _diagnosis(report, status, stderr_tail)
    return _with_error(report.explained_by(diagnosis), status, stderr_tail)


def explain_by_stderr(report: Report, status: int, stderr_tail: str) -> Report:
    """For a host that reports its own errors, except those that keep it from beginning a turn."""
    if status and not (report.error or report.message or report.session_id):
        report = report.explained_by(causes.by_wording("".join(_lines(stderr_tail)[-1:])))
    return _with_error(report, status, stderr_tail)


def _with_error(report: Report, status: int, stderr_tail: str) -> Report:
    """The report, with its last line as the error if it failed without giving one."""
    if not status or report.error:
        return report
    lines = [*_lines(report.message), *_lines(stderr_tail)]
    last = next((line for line in reversed(lines) if not re.fullmatch(_RESET, line)), "")
    return report._replace(error=f"exit {status}: {last}".rstrip(": "))


def _given_in(report: Report) -> Diagnosis | None:
    """A plug-in's session names its cause in plain text, and may give a local time."""
    if report.cause is None or report.cause not in list(Cause):
        return None
    reset = report.resets_at.astimezone(UTC) if isinstance(report.resets_at, datetime) else None
    return Diagnosis(Cause(report.cause), report.can_be_waited_out, reset)


def _diagnosis(report: Report, status: int, stderr_tail: str) -> Diagnosis:
    if status == os.EX_TEMPFAIL:
        last_lines = [*_lines(stderr_tail)[-1:], *_lines(report.message)[-1:]]
        reset = next(filter(None, (re.fullmatch(_RESET, line) for line in last_lines)), None)
        return causes.LIMIT_THAT_RESETS._replace(resets_at=causes.time_at(reset and int(reset[1])))
    if report.error:
        return causes.by_wording(report.error)
    on_stderr = re.search(_LIMIT, stderr_tail, re.IGNORECASE)
    if status and (on_stderr or re.search(_OPENS_A_LINE, report.message, re.IGNORECASE)):
        # A guess is reason enough to start no more agents, but not to run this one again.
        return causes.NOTHING_LEFT_TO_SPEND
    return causes.UNEXPLAINED


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]
