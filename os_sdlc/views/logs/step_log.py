"""One dispatch's files, read on from where they were left."""

import json
import re
from contextlib import suppress
from datetime import datetime
from functools import cache, partial

from os_sdlc.hosts.narration import Deed, Narrator, deed
from os_sdlc.hosts.records import time_of
from os_sdlc.ledger import gates
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.gates import GateRecord
from os_sdlc.model import Dispatch, Json, Worker
from os_sdlc.model.replies import EntryKind
from os_sdlc.system.files import Line, stat_or_none
from os_sdlc.system.logs import HEAD_BYTES, is_gap
from os_sdlc.text import excerpt, one_line
from os_sdlc.views.logs.agent_gates import AgentGates
from os_sdlc.views.logs.page import Page, StepPosition, shortened
from os_sdlc.views.logs.sources import LogFiles, format_of, narrator_of

_FULL = "Its log is full. The end of it is added when the step ends."
# What we answer to these is the brief and other instructions, which would bury the agent's work.
_TALKS_TO_US = r"(\S*/)?os-sdlc (subagent[-_](start|stop)|brief) [^\n;&|]*(<<'\w+'\n|$)"
_UNREADABLE = "A record that is cut off or too long is left out here; --raw has what there is."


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
