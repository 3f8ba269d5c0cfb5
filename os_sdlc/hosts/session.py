"""Talking to a headless agent: writing its stdin, reading its stdout, and explaining its exit."""

import os
import re
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from os_sdlc.hosts import causes
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.records import json_lines
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Cause, Json
from os_sdlc.system.logs import HEAD_BYTES, TAIL_BYTES, gap
from os_sdlc.text import MAX_TEXT_BYTES

LONGEST_LINE = 7 * MAX_TEXT_BYTES  # JSON can spell one byte with six
_EARLIER_MESSAGES = 4

_LIMIT = causes.whole(f"{causes.SPENT_WORDS}|{causes.LIMIT_WORDS}")
# Stdout is also where an agent talks, so there the words must open a line, as an error's do.
_LEAD_IN = r"(API error: .{0,200}|error: )?(you['\u2019]ve |you have |you |your )?"
_OPENS_A_LINE = f"(?m)^{_LEAD_IN}{_LIMIT}"
_LOGIN = causes.whole(causes.LOGIN_WORDS)
_RESET = r"resets_at: *([0-9]{1,12})(\.[0-9]+)?"


class Report(NamedTuple):
    """What a headless agent has said so far, and how it says that it ended."""

    message: str = ""  # its last words
    error: str | None = None
    usage: Usage = Usage()
    conclusive: bool = False  # it did no more work after `message`, so a verdict there can count
    finished: bool = False  # the host has nothing left to do but exit
    earlier: tuple[str, ...] = ()  # messages before it that may be handoffs
    session_id: str | None = None  # set if the session can be resumed; `usage` is all of it
    cause: Cause | None = None  # of the error
    can_be_waited_out: bool = False  # it is a usage limit that resets, unlike spent credits
    resets_at: datetime | None = None
    model: str | None = None  # the one that ran, if the host says

    def explained_by(self, diagnosis: Diagnosis) -> "Report":
        return self._replace(**diagnosis._asdict())

    def in_session(self, session_id: str) -> "Report":
        # It will be put on a command line, and in a pattern for a file's name.
        is_plain = re.fullmatch(r"\w[\w-]{0,127}", session_id)
        return self._replace(session_id=session_id) if is_plain else self

    def after_saying(self, text: str, *, conclusive: bool) -> "Report":
        """With `text` as the last message, unless it is blank."""
        if not text.strip():
            return self
        earlier = self.earlier
        if text != self.message and "verdict" in self.message.lower():
            earlier = (*earlier, self.message)[-_EARLIER_MESSAGES:]
        return self._replace(message=text, conclusive=conclusive, earlier=earlier)


class Stdin(Protocol):
    """The agent's stdin. Writing never blocks."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Session(Protocol):
    """It is made in the runner, and pickled to the process that reads the agent's output."""

    def start(self, stdin: Stdin) -> None:
        """Say the first words. A session that answers the agent later keeps `stdin`."""

    def feed(self, data: bytes) -> None:
        """Take the next piece of stdout, which may end anywhere."""

    def report(self) -> Report: ...


class ConversationCallbacks(Protocol):
    """What a conversation can ask of the runner."""

    def log(self, data: bytes) -> None: ...

    def notes(self) -> str:
        """What a person has told the agent since we last asked; it then counts as delivered."""

    def before_the_end(self, last_words: str, after_a_refusal: str) -> str:
        """The agent has ended its turn. Return what to prompt it with, or nothing to let it go."""


class Conversation(ABC):
    """A session that answers the agent as it works. It also writes the agent's log."""

    supervisor: ConversationCallbacks  # set before `start`

    @abstractmethod
    def start(self, stdin: Stdin) -> None: ...

    @abstractmethod
    def feed(self, data: bytes) -> None: ...

    @abstractmethod
    def report(self) -> Report: ...

    @abstractmethod
    def tick(self, seconds: float) -> None:
        """It is called several times a second, with the time since `start`."""

    @abstractmethod
    def wind_down(self) -> None:
        """Ask the agent to stop and exit. It is signalled if it has not, a moment later."""

    @abstractmethod
    def conclude(self) -> None:
        """The agent is dead. Log what is left."""


class OneWaySession:
    """Sends the brief, and after that only reads."""

    def __init__(self, brief: str) -> None:
        self._brief = brief

    def start(self, stdin: Stdin) -> None:
        stdin.write(self._brief.encode(errors="replace") + b"\n")
        stdin.close()


class PlainSession(OneWaySession):
    """The whole of stdout is the agent's message. Past the size limit, its middle is left out."""

    def __init__(self, brief: str) -> None:
        super().__init__(brief)
        self._size = 0
        self._head = bytearray()
        self._tail = bytearray()

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        self._head += data[: MAX_TEXT_BYTES - len(self._head)]
        self._tail += data
        del self._tail[:-TAIL_BYTES]

    def report(self) -> Report:
        kept = self._head
        if self._size > MAX_TEXT_BYTES:
            kept = kept[:HEAD_BYTES] + gap(self._size - HEAD_BYTES - TAIL_BYTES) + self._tail
        return Report(kept.decode("utf-8-sig", errors="replace"), conclusive=True)


class JsonLinesSession(OneWaySession, ABC):
    """For a host that prints a JSON object on each line."""

    def __init__(self, brief: str, *, saved: bool = True) -> None:
        super().__init__(brief)
        self._saved = saved  # whether the host keeps the session, so that it can be resumed
        self._report = Report()
        self._line = bytearray()

    @abstractmethod
    def _take(self, event: Json) -> None: ...

    def feed(self, data: bytes) -> None:
        *ends, start = data.split(b"\n")
        for end in ends:
            self._line += end
            self._take_line()
            self._line.clear()
        if len(self._line) < LONGEST_LINE:
            self._line += start

    def report(self) -> Report:
        if self._line.endswith(b"}"):  # the last line may lack its newline
            self._take_line()
        return self._report

    def _take_line(self) -> None:
        for event in json_lines(self._line.decode(errors="replace")):
            self._line.clear()
            self._take(event)

    def _began(self, session_id: str) -> None:
        if self._saved:
            self._report = self._report.in_session(session_id)

    def _said(self, text: str, *, conclusive: bool) -> None:
        self._report = self._report.after_saying(text, conclusive=conclusive)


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
    complaint, said = ("".join(_lines(each)[-1:]) for each in (stderr_tail, report.message))
    opens_the_line = re.match(f"{_LEAD_IN}(oauth )?{_LOGIN}", said, re.IGNORECASE)
    if status and (opens_the_line or re.search(_LOGIN, complaint, re.IGNORECASE)):
        return causes.LOGGED_OUT
    return causes.UNEXPLAINED


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]
