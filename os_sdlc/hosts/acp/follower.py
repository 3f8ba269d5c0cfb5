"""Following what an agent says and does while it has a prompt, and writing its log.

The protocol sends each word alone and each output many times over, so the log is one of our own.
"""

import json
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Unpack

from os_sdlc.hosts.acp.protocol import (
    EDITING,
    EXECUTE,
    Call,
    Profile,
    Tokens,
    call_in,
    exit_status_in,
    output_in,
)
from os_sdlc.hosts.narration import Deed, Narrator
from os_sdlc.hosts.records import part, text_at, total
from os_sdlc.hosts.session import Report
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Json
from os_sdlc.model.replies import Details, EntryKind
from os_sdlc.text import MAX_TEXT_BYTES

_LONGEST_OUTPUT = 20_000

_MOST_OPEN_CALLS = 100
_GAP = b"\n[os-sdlc left out the middle]\n"
_LONGEST_KEPT = 100_000  # of an open call; a request for permission tells it again


class Diary:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write

    def add(self, kind: EntryKind, text: str, **details: Unpack[Details]) -> None:
        record = {"acp": kind, "timestamp": datetime.now(UTC).isoformat(), "text": text}
        self._write(json.dumps({**record, "details": details}).encode() + b"\n")

    def noise(self, line: bytes) -> None:
        self.add(EntryKind.OUTPUT, line.decode(errors="replace"))

    def began(self, call: Call) -> None:
        kind = EntryKind.EDIT if call.kind in EDITING else EntryKind.TOOL
        self.add(EntryKind.COMMAND if call.kind == EXECUTE else kind, call.in_words())

    def refused(self, call: Call, why: str) -> None:
        words = f"os-sdlc refused this: {why}"
        self.add(EntryKind.RESULT, words, call=call.in_words(), failed=True, exit_status=None)

    def ended(self, call: Call, told: Json) -> None:
        status, output = exit_status_in(told), output_in(told)
        failed = bool(status) or told.get("status") == "failed"
        if len(output) > _LONGEST_OUTPUT:
            output = f"{output[: _LONGEST_OUTPUT // 2]}\n…\n{output[-_LONGEST_OUTPUT // 2 :]}"
        if failed or call.kind == EXECUTE:
            self.add(
                EntryKind.RESULT, output, call=call.in_words(), failed=failed, exit_status=status
            )


class DiaryNarrator(Narrator):
    chatters_on_stderr = True

    def owns(self, record: Json) -> bool:
        return "acp" in record

    def narrate(self, record: Json) -> Iterator[Deed]:
        yield Deed(EntryKind(record["acp"]), text_at(record, "text"), record["details"])


@dataclass
class _Open:
    call: Call = field(default_factory=Call)
    is_logged: bool = False
    is_running: bool = False
    was_refused: bool = False


class Follower:
    def __init__(self, profile: Profile, diary: Diary) -> None:
        self._profile, self._diary = profile, diary
        self._report = Report()
        self._words = bytearray()  # of the message that is coming in
        self._message_id: object = None
        self._calls: dict[str, _Open] = {}
        self._ended: deque[str] = deque(maxlen=_MOST_OPEN_CALLS)
        self._cost: float | None = None
        self._tokens: tuple[int, int] | None = (0, 0)
        self.spoke_last = False  # whether a message came after the turn's last call
        self.refusal: str | None = None  # the latest, if it has said nothing since
        self.last_error = ""  # the host's, if neither words nor a call have come since

    def report(self) -> Report:
        return self._report.after_saying(self._words.decode(errors="replace"), conclusive=False)

    def usage(self) -> Usage:
        tokens = self._tokens if self._tokens and any(self._tokens) else (None, None)
        return Usage(self._cost or None, *tokens)  # a model with no known price costs 0

    def begin_turn(self) -> None:
        self._calls.clear()
        self._ended.clear()
        self.spoke_last, self.refusal, self.last_error = False, None, ""

    def end_turn(self, result: Json) -> None:
        self.end_message()
        if self._profile.tokens == Tokens.SESSION and part(result, "usage"):
            self._tokens = (0, 0)
        if self._profile.tokens == Tokens.UNKNOWN:
            self._tokens = None
        elif self._profile.tokens != Tokens.IN_CHUNKS:
            self._count(part(result, "usage"))

    def end_message(self) -> None:
        if (text := self._words.decode(errors="replace")).strip():
            self._report = self.report()
            self._diary.add(EntryKind.SAID, text)
        self._words = bytearray()

    def take(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if kind == "agent_message_chunk":
            self._take_chunk(update)
        elif kind in ("tool_call", "tool_call_update"):
            self._take_call(update)
        elif kind == "usage_update" and (cost := part(update, "cost")).get("currency") == "USD":
            with suppress(TypeError, ValueError, OverflowError):
                amount = float(cost.get("amount", -1))
                self._cost = amount if 0 <= amount < 1e9 else None

    def asked(self, told: Json) -> tuple[Call, Call]:
        """What a request for permission says, and what was known of its call."""
        return call_in(told, self._profile), self._opened(told).call

    def others_are_running(self, told: Json) -> bool:
        own = self._opened(told)
        return any(each.is_running for each in self._calls.values() if each is not own)

    def decided(self, told: Json, objection: str | None) -> None:
        asked, known = self.asked(told)
        entry = self._opened(told)
        call = asked.updated(known._replace(title=""))
        self._note_work()
        self._log_start(entry, call)
        entry.is_running, entry.was_refused = not objection, bool(objection)
        self._keep(entry, call)
        if objection:
            self._diary.refused(call, objection)
            self.refusal = f"`{call.in_words()[:300]}` was refused: {objection}."

    def put_off(self, told: Json) -> None:
        self._opened(told).was_refused = True

    def _take_chunk(self, update: Json) -> None:
        if self._profile.tokens == Tokens.IN_CHUNKS and part(part(update, "_meta"), "usage"):
            self._count(update["_meta"]["usage"])
        text = text_at(part(update, "content"), "text")
        if self._is_a_notice(text):
            self._diary.add(EntryKind.NOTICE, text)
        elif text:
            if update.get("messageId") != self._message_id:
                self.end_message()
            self._message_id = update.get("messageId")
            self._words += text.encode(errors="replace")
            if len(self._words) > MAX_TEXT_BYTES:  # its end has the verdict
                self._words[MAX_TEXT_BYTES // 2 : -MAX_TEXT_BYTES // 4] = _GAP
            if text.strip():
                self.spoke_last, self.refusal, self.last_error = True, None, ""
        # The host's error may also break into a message.
        prefix = self._profile.error_prefix
        if prefix and text.startswith(prefix) and "verdict" not in text.lower():
            self.last_error = text[:2000]

    def _is_a_notice(self, text: str) -> bool:
        """Only its first word tells the host's text from the model's, so go by its place too."""
        stands_alone = not self._words and "verdict" not in text.lower()
        return stands_alone and text.startswith(self._profile.notice_prefixes)

    def _take_call(self, update: Json) -> None:
        is_an_update = update["sessionUpdate"] == "tool_call_update"
        if is_an_update and _id_of(update) in self._ended and _id_of(update) not in self._calls:
            return
        entry = self._opened(update)
        entry.is_running |= update.get("status") == "in_progress" and not entry.was_refused
        call = entry.call.updated(call_in(update, self._profile))
        if update.get("status") not in ("completed", "failed"):
            self._keep(entry, call)
            return
        del self._calls[_id_of(update)]
        self._ended.append(_id_of(update))
        if not entry.was_refused:
            self._note_work()
            call = call.updated(entry.call)  # a result's title may be anything
            self._log_start(entry, call)
            self._diary.ended(call, update)

    def _opened(self, told: Json) -> _Open:
        if (id := _id_of(told)) not in self._calls:
            self._note_work()
            if len(self._calls) >= _MOST_OPEN_CALLS:
                del self._calls[next(iter(self._calls))]
            self._calls[id] = _Open()
        return self._calls[id]

    def _note_work(self) -> None:
        """What it said before this is no last word."""
        self.end_message()
        self.spoke_last, self.last_error = False, ""

    def _keep(self, entry: _Open, call: Call) -> None:
        is_small = sum(map(len, (*call[:3], call.folder, *call.paths))) <= _LONGEST_KEPT
        entry.call = call if is_small else Call(call.kind[:20], call.title[:200])

    def _log_start(self, entry: _Open, call: Call) -> None:
        if not entry.is_logged:
            entry.is_logged = True
            self._diary.began(call)

    def _count(self, usage: Json) -> None:
        read, written = total(usage, "inputTokens"), total(usage, "outputTokens")
        if self._tokens is None or read is None or written is None or max(read, written) > 1e15:
            self._tokens = None  # a sum with a part missing would pass for the whole
        else:
            self._tokens = (self._tokens[0] + read, self._tokens[1] + written)


def _id_of(told: Json) -> str:
    return text_at(told, "toolCallId")[:256]
