"""A task's log entries as lines. It does without rich, which is too slow for a long log.

Only our own headings and endings begin at the margin, so no agent's words can pass for one,
except with `--raw`.
"""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TextIO

from os_sdlc.model.replies import EntryKind, LogEntry
from os_sdlc.text import duration, one_line, printable

PLAIN, BOLD, DIM, RED, GREEN, YELLOW, CYAN = "", "1", "2", "31", "32", "33", "36"
_BRANCH_COLOURS = ("35", "34", "36", "33", "32")
_WIDEST = 100
_UNDER_A_CALL = "    │ "
# For the plain kinds: what leads the first line, and the colour.
_LOOKS = {
    EntryKind.SAID: ("  ", PLAIN),
    EntryKind.COMMAND: ("  $ ", CYAN),
    EntryKind.EDIT: ("  edit ", GREEN),
    EntryKind.TOOL: ("  tool ", DIM),
    EntryKind.ERROR: ("  error: ", RED),
    EntryKind.NOTE: ("» note: ", YELLOW),
    EntryKind.WAITING: ("… ", YELLOW),
    EntryKind.NOTICE: ("· ", DIM),
}
_PROSE = (EntryKind.SAID, EntryKind.ERROR, EntryKind.NOTE, EntryKind.NOTICE)

Styled = tuple[str, str]  # a line, and its colour


class LogPrinter:
    def __init__(self, task_id: int, *, raw: bool) -> None:
        self._task_id = task_id
        self._is_exact = raw and not sys.stdout.isatty()
        self._out = sys.stderr if self._is_exact else sys.stdout
        is_terminal = self._out.isatty()
        wants_none = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._in_colour = is_terminal and not wants_none
        self._wraps = is_terminal
        self._width = min(shutil.get_terminal_size().columns, _WIDEST) if is_terminal else 72
        self._branches: dict[str, str] = {}  # the colour of each
        self._last_call: dict[int | None, str] = {}  # by dispatch
        self._has_printed = False

    def show(self, entry: LogEntry) -> None:
        if self._is_exact and entry["kind"] == EntryKind.RAW:
            _write_exactly(sys.stderr if entry.get("stderr") else sys.stdout, entry["text"])
            return
        if self._is_exact:
            sys.stdout.flush()  # both may go to one place
        id = entry["implementation_id"]
        child = "" if id == self._task_id else id
        label = one_line(f"{child} {entry.get('branch', '')}".strip(), 24)
        prefix = self._painted(f"[{label}] ", self._colour_of(label)) if label else ""
        room = max(20, self._width - (len(label) + 3 if label else 0))
        text = "".join(
            f"{prefix}{self._painted(line.rstrip(), colour)}\n"
            for line, colour in self._lines(entry, room)
        )
        if self._has_printed and entry["kind"] in (EntryKind.STEP, EntryKind.FINISHED):
            text = f"\n{text}"
        self._has_printed = True
        encoding = self._out.encoding or "utf-8"
        self._out.write(text.encode(encoding, "replace").decode(encoding))

    def _lines(self, entry: LogEntry, room: int) -> Iterator[Styled]:
        kind, text = EntryKind(entry["kind"]), entry["text"]
        outcome = RED if entry.get("failed") else GREEN
        if kind == EntryKind.STEP:
            yield f"── {_heading(entry)} ".ljust(room, "─"), BOLD
            yield from self._block("  ", text, PLAIN, room) if text else ()
        elif kind == EntryKind.ENDED:
            mark = "✗" if entry.get("failed") else "✓"
            yield f"{mark} {one_line(entry['node'] or '')}: {one_line(text, 2000)}", outcome
        elif kind == EntryKind.FINISHED:
            words = f"Task {entry['implementation_id']}: {one_line(text)}"
            yield words, f"{BOLD};{outcome}"
        elif kind == EntryKind.RESULT:
            yield from self._result(entry)
        elif kind == EntryKind.OUTPUT:
            lead = "  stderr │ " if entry.get("stderr") else _UNDER_A_CALL
            yield from ((lead + line, PLAIN) for line in _split(text))
        elif kind == EntryKind.RAW:
            yield from ((line, PLAIN) for line in _split(text.removesuffix("\n")))
        else:
            yield from self._plain(entry, kind, room)

    def _plain(self, entry: LogEntry, kind: EntryKind, room: int) -> Iterator[Styled]:
        lead, colour = _LOOKS[kind]
        if entry.get("subagent"):
            lead = f"  ↳ {lead.lstrip()}"
        if kind in (EntryKind.COMMAND, EntryKind.EDIT, EntryKind.TOOL):
            self._last_call[entry["dispatch_id"]] = entry["text"]
        text = entry["text"]
        if resumes_at := entry.get("resumes_at"):
            left = datetime.fromisoformat(resumes_at) - datetime.now(UTC)
            text += f" That is in {duration(left.total_seconds())}."
        yield from self._block(lead, text, colour, room if kind in _PROSE else None)
        yield from ((f"  {one_line(each, 4096)}", BOLD) for each in entry.get("commands", ()))

    def _result(self, entry: LogEntry) -> Iterator[Styled]:
        call, status = entry.get("call", ""), entry.get("exit_status")
        # Calls can overlap, so a result may not be that of the line above it.
        if self._last_call.pop(entry["dispatch_id"], None) != call and call:
            gate = f"gate {entry['gate_id']}, " if "gate_id" in entry else ""
            yield f"    from {gate}{one_line(call, 70)}", DIM
        if entry["text"]:
            yield from ((_UNDER_A_CALL + line, DIM) for line in _split(entry["text"]))
        if entry.get("failed"):
            yield f"    ✗ {'failed' if status is None else f'exit {status}'}", RED
        elif "gate_id" in entry and status == 0:
            yield "    ✓ exit 0", GREEN

    def _block(self, lead: str, text: str, colour: str, room: int | None) -> Iterator[Styled]:
        """Given `room`, it is wrapped at a terminal."""
        for line in _split(text):
            pieces = [line]
            if room and self._wraps and len(lead + line) > room:
                pieces = textwrap.wrap(
                    line, room - len(lead), break_long_words=False, break_on_hyphens=False
                )
            for piece in pieces:
                yield lead + piece, colour
                lead = " " * len(lead)

    def _colour_of(self, branch: str) -> str:
        next_colour = _BRANCH_COLOURS[len(self._branches) % len(_BRANCH_COLOURS)]
        return self._branches.setdefault(branch, next_colour)

    def _painted(self, text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if colour and self._in_colour else text


def _split(text: str) -> list[str]:
    return printable(text).split("\n")


def _heading(entry: LogEntry) -> str:
    began = datetime.fromisoformat(entry["time"] or "").astimezone()
    day = "" if began.date() == datetime.now().astimezone().date() else f"{began:%Y-%m-%d} "
    who = entry.get("host") or entry.get("worker")
    facts = (entry["node"], f"dispatch {entry['dispatch_id']}", who, f"{day}{began:%H:%M:%S}")
    return " · ".join(one_line(each, 80) for each in facts if each)


def _write_exactly(stream: TextIO, text: str) -> None:
    if stream.isatty():
        text = printable(text.encode(errors="replace").decode())
    stream.buffer.write(text.encode(errors="surrogateescape"))
    if stream is sys.stderr:
        stream.flush()
