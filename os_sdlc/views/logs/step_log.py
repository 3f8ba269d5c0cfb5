"""Where a dispatch's work is written down, and reading on from where that was left."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts import WITH_HOOKS, transcripts
from os_sdlc.hosts.narration import Deed, Narrator, deed
from os_sdlc.hosts.records import TurnState, time_of
from os_sdlc.hosts.registry import blaming, host_named
from os_sdlc.ledger import bindings, gates
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.model import Dispatch, Json, Worker
from os_sdlc.model.replies import EntryKind
from os_sdlc.system.files import Line, stat_or_none
from os_sdlc.system.locks import is_held
from os_sdlc.system.logs import HEAD_BYTES, is_gap, stderr_log_of
from os_sdlc.text import excerpt, one_line
from os_sdlc.views.logs.agent_gates import AgentGates
from os_sdlc.views.logs.page import Page, StepPosition, shortened

_FULL = "Its log is full. The end of it is added when the step ends."
# What we answer to these is the brief and other instructions, which would bury the agent's work.
_TALKS_TO_US = r"(\S*/)?os-sdlc (subagent[-_](start|stop)|brief) [^\n;&|]*(<<'\w+'\n|$)"
_UNREADABLE = "A record that is cut off or too long is left out here; --raw has what there is."

_LAST_WORDS = timedelta(minutes=1)  # how long after its step a subagent's words belong to it


class LogFiles(NamedTuple):
    path: str | None = None
    stderr: str | None = None
    host: str | None = None
    agent_id: str | None = None
    is_transcript: bool = False
    # A transcript can hold other work too: these bound the dispatch's part, by its own clock.
    since: datetime | None = None
    until: datetime | None = None
    skew: timedelta = timedelta()  # turns its times into the ledger's


def source_of(tx: Transaction, dispatch: Dispatch, now: datetime) -> LogFiles:
    if dispatch.worker != Worker.AGENT:
        return LogFiles(dispatch.log_path)
    binding = bindings.get(tx, dispatch.id)
    host = dispatch.host or binding.host
    skew = now - datetime.now(UTC) if tx.location.shared else timedelta()
    if dispatch.log_path:
        stderr = stderr_log_of(dispatch.log_path)
        return LogFiles(dispatch.log_path, stderr, host, dispatch.session_id, skew=skew)
    path, since, until = binding.transcript, dispatch.created_at - skew, None
    if dispatch.settled_at:
        is_a_session = binding.agent_id == binding.session_id  # it goes on to other things
        until = dispatch.settled_at + (timedelta() if is_a_session else _LAST_WORDS)
        reused = path and bindings.next_in_transcript(tx, dispatch, path)
        until = min(until, reused or until) - skew
        if binding.agent_id and not stat_or_none(path):  # sweeps look only while it runs
            path = (transcripts.find(binding, since.timestamp()) or (path,))[0]
    return LogFiles(path, None, host, binding.agent_id, True, since, until, skew)


def is_being_written(source: LogFiles, dispatch: Dispatch) -> bool:
    if dispatch.worker == Worker.AGENT and dispatch.is_supervised:
        return is_held(str(dispatch.lock_path))
    if not (source.is_transcript and source.path) or source.until == dispatch.settled_at:
        return False
    return transcripts.probe(source.path, source.host).state == TurnState.IN_PROGRESS


def narrator_of(host: str | None) -> Narrator:
    with suppress(Problem), blaming(host or ""):  # with its plug-in gone, a log is plain text
        if host:
            return host_named(host).narrator()
    return Narrator()


def format_of(record: Json, host: str | None) -> str | None:
    """The host that wrote a record. Older ledgers name none, and a script may wrap any."""
    for name in filter(None, (host, *WITH_HOOKS)):
        with suppress(Problem), blaming(name):
            if narrator_of(name).owns(record):
                return name
    return None


class StepLog:
    def __init__(
        self,
        ledger: Ledger,
        page: Page,
        dispatch: Dispatch,
        source: LogFiles,
        checkout: str,
        at: StepPosition,
    ) -> None:
        self._page, self._dispatch = page, dispatch
        self._source, self._checkout, self._at = source, checkout, at
        self._narrator = narrator_of(at.format)
        # No bound method: a cycle would keep each page in memory until the collector next ran.
        candidates = partial(_possible_gates, ledger, dispatch, checkout, source.agent_id)
        self._gates = AgentGates(page, dispatch, at, cache(candidates))

    def read(self, *, finished: bool, until: datetime | None = None) -> None:
        """With `until`, stop before the first record that is dated later.

        Some hosts date no record. A note that is read afterwards then comes at the end of its step.
        """
        if not (path := self._source.path):
            return
        name = path if self._source.is_transcript else "log"  # a host can go on in another file
        for line in self._page.lines(path, self._at.files, name, finished=finished):
            record = _record_in(line) if self._dispatch.worker == Worker.AGENT else None
            written = time_of(record) if record else None
            if written and self._is_later(written, until):
                if not finished:
                    return
                break
            if record and not self._at.format:
                self._at.format = format_of(record, self._source.host)
                self._narrator = narrator_of(self._at.format)
            if not (written and self._source.since and written < self._source.since):
                self._take(line, record, written and written + self._source.skew)
        self._gates.read(finished=finished)
        self._read_stderr(finished)
        status = None if finished or self._source.is_transcript else stat_or_none(path)
        if status and status.st_size >= HEAD_BYTES and self._dispatch.pending:
            self._notice_once(_FULL)

    def _is_later(self, written: datetime, until: datetime | None) -> bool:
        bounds = (self._source.until, until and until - self._source.skew)
        return any(written > bound for bound in bounds if bound)

    def _take(self, line: Line, record: Json | None, time: datetime | None) -> None:
        if record and self._at.format:
            self._take_record(line, record, time)
        elif self._page.raw:
            self._page.add_line(EntryKind.RAW, line, self._dispatch)
        elif is_gap(line.data):
            self._page.add(EntryKind.NOTICE, line.data.decode().strip(), self._dispatch)
        elif not (self._at.format or self._source.is_transcript):
            is_agents = self._dispatch.worker == Worker.AGENT
            self._page.add_line(
                EntryKind.SAID if is_agents else EntryKind.OUTPUT, line, self._dispatch
            )
        elif line.data.startswith(b"{") or line.data.endswith(b"}\n"):
            if line.starts and record is None:
                self._page.add(EntryKind.NOTICE, _UNREADABLE, self._dispatch)
        elif line.data.strip():
            self._page.add_line(EntryKind.OUTPUT, line, self._dispatch)

    def _take_record(self, line: Line, record: Json, time: datetime | None) -> None:
        # If the page fills while a gate catches up, the record is read again: change nothing yet.
        self._narrator.memory = dict(self._at.memory)
        deeds = _narrated(self._narrator, record)
        for each in deeds:
            if each.kind == EntryKind.RESULT:
                self._gates.catch_up_with(each.text)
        self._at.memory = self._narrator.memory
        for kind, text, details in map(self._trimmed, deeds):
            if (text or kind == EntryKind.RESULT) and not self._page.raw:
                self._page.add(kind, text, self._dispatch, time, **details)
        if self._page.raw:
            self._page.add_line(EntryKind.RAW, line, self._dispatch)

    def _trimmed(self, whole: Deed) -> Deed:
        kind, text, details = whole
        if kind == EntryKind.SAID:
            return whole._replace(text=shortened(text.strip("\n")))
        if kind == EntryKind.COMMAND:
            self._gates.heard_command(excerpt(text))
        elif kind == EntryKind.RESULT:
            call = details["call"] = excerpt(details.get("call", ""))
            is_over = details.get("failed", False) or details.get("exit_status") is not None
            text = self._gates.heard_result(call, text, is_over=is_over)
            if details.get("exit_status") is None:
                details["call"] = self._relative(call)
            elif not details.get("failed") and re.match(_TALKS_TO_US, call):
                text = ""
        elif kind in (EntryKind.EDIT, EntryKind.TOOL):
            text = self._relative(text)
        return whole._replace(text=excerpt(text))

    def _relative(self, call: str) -> str:
        """Without the checkout's path, where that begins the call or its first argument."""
        return re.sub(rf"^(\S+ )?{re.escape(self._checkout)}/", r"\1", call)

    def _read_stderr(self, finished: bool) -> None:
        host = self._at.format or self._source.host
        is_wanted = self._page.raw or (finished and self._dispatch.reason)
        if self._source.stderr and (is_wanted or not narrator_of(host).chatters_on_stderr):
            files = self._at.files
            for line in self._page.lines(self._source.stderr, files, "stderr", finished=finished):
                self._page.add_line(EntryKind.OUTPUT, line, self._dispatch, stderr=True)

    def _notice_once(self, text: str) -> None:
        if text not in self._at.notices:
            self._at.notices.append(text)
            self._page.add(EntryKind.NOTICE, text, self._dispatch)


def _possible_gates(
    ledger: Ledger, dispatch: Dispatch, checkout: str, agent_id: str | None
) -> list[GateRecord]:
    with ledger.reading() as tx:
        found = gates.beside(tx, dispatch, checkout)
    return [gate for gate in found if not agent_id or gate.thread_id in (None, agent_id)]


def _record_in(line: Line) -> Json | None:
    if line.starts and line.ends and line.data.startswith(b"{"):
        with suppress(ValueError, RecursionError):
            record: Json = json.loads(line.data.decode(errors="replace"))
            return record
    return None


def _narrated(narrator: Narrator, record: Json) -> list[Deed]:
    try:
        return list(narrator.narrate(record))
    except Exception as error:  # a plug-in's may raise, and the rest is still worth reading
        return [deed(EntryKind.NOTICE, f"A record could not be read: {one_line(repr(error))}")]
