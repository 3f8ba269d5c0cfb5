"""An agent's log. The protocol sends each word alone and each output many times over, so the log
holds what that comes to: a JSON object for each message, call, result and refusal.
"""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Unpack

from os_sdlc.hosts.acp.calls import EDITING, EXECUTE, Call, exit_status_in, output_in
from os_sdlc.hosts.json_fields import text_at
from os_sdlc.hosts.narration import Deed, Narrator
from os_sdlc.model import Json
from os_sdlc.model.log_rows import Details, EntryKind

_LONGEST_OUTPUT = 20_000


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
